// A stand-in libtorch_cpu.so: an autograd engine that runs one node on another thread.
#include <thread>

#include "torch.h"

namespace at { struct Tensor {}; }

namespace torch::autograd {
struct Edge {};
struct GraphTask {};
struct InputBuffer {};
struct Node { virtual void apply() = 0; };
namespace generated {
struct MulBackward0 : Node { void apply() override { tensor(3000, 0, 0); } };
}

static thread_local std::shared_ptr<Node> current;
std::shared_ptr<Node> get_current_node() { return current; }

struct Engine {
    std::vector<at::Tensor> execute(const std::vector<Edge> &, const std::vector<at::Tensor> &, bool, bool, bool,
                                    const std::vector<Edge> &);
    void execute_with_graph_task(const std::shared_ptr<GraphTask> &, std::shared_ptr<Node>, InputBuffer &&);
};

void Engine::execute_with_graph_task(const std::shared_ptr<GraphTask> &, std::shared_ptr<Node> node, InputBuffer &&) {
    std::thread([&] { (current = node)->apply(); }).join();
}

// It returns as many tensors as `outputs` has edges if the node's count of owners is as it should be.
std::vector<at::Tensor> Engine::execute(const std::vector<Edge> &, const std::vector<at::Tensor> &, bool, bool, bool,
                                        const std::vector<Edge> &outputs) {
    std::shared_ptr<Node> node = std::make_shared<generated::MulBackward0>();
    execute_with_graph_task(nullptr, node, {});
    return std::vector<at::Tensor>(node.use_count() == 1 ? outputs.size() : 0);
}
}

extern "C" int backward() {
    return torch::autograd::Engine().execute({}, {}, false, false, true, std::vector<torch::autograd::Edge>(7)).size();
}
