// Eight threads allocate and free at once, so that each is given addresses that another has just freed.
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "../check.h"

int main() {
    std::mutex lock;
    std::map<void *, int> last_user;
    int handed_over = 0;
    std::vector<std::thread> threads;
    for (int thread = 1; thread <= 8; thread++)
        threads.emplace_back([&, thread] {
            for (int round = 0; round < 2000; round++) {
                void *block;
                CHECK(cudaMalloc(&block, 4 * KIB));
                {
                    std::lock_guard<std::mutex> held(lock);
                    handed_over += last_user[block] && last_user[block] != thread;
                    last_user[block] = thread;
                }
                CHECK(cudaFree(block));
            }
        });
    for (auto &thread : threads) thread.join();
    printf("handed over: %d\n", handed_over);
}
