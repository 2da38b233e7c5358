//! Work that a replay need not wait for, on a thread of its own once there is much of it.

use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

const BATCH: usize = 8192;
const BACKLOG: usize = 4;

pub trait Follower: Default + Send + 'static {
    type Item: Send;

    fn follow(&mut self, items: &[Self::Item]);
}

pub struct Aside<F: Follower> {
    /// Empty while the thread has it.
    follower: F,
    waiting: Vec<F::Item>,
    helper: Option<Helper<F>>,
}

struct Helper<F: Follower> {
    batches: SyncSender<Vec<F::Item>>,
    spare: Receiver<Vec<F::Item>>,
    thread: JoinHandle<F>,
}

impl<F: Follower> Default for Aside<F> {
    fn default() -> Self {
        Self { follower: F::default(), waiting: Vec::new(), helper: None }
    }
}

impl<F: Follower> Aside<F> {
    #[inline(always)]
    pub fn push(&mut self, item: F::Item) {
        self.waiting.push(item);
        if self.waiting.len() == BATCH {
            self.hand_over();
        }
    }

    /// Waits until it has followed everything.
    pub fn settled(&mut self) -> &F {
        if let Some(Helper { batches, thread, .. }) = self.helper.take() {
            drop(batches);
            self.follower = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        self.follower.follow(&self.waiting);
        self.waiting.clear();
        &self.follower
    }

    fn hand_over(&mut self) {
        let helper = self.helper.get_or_insert_with(|| {
            let ((batches, inbox), (give_back, spare)) =
                (sync_channel::<Vec<_>>(BACKLOG), channel());
            let mut follower = std::mem::take(&mut self.follower);
            let thread = thread::spawn(move || {
                for mut batch in inbox {
                    follower.follow(&batch);
                    batch.clear();
                    let _ = give_back.send(batch);
                }
                follower
            });
            Helper { batches, spare, thread }
        });
        let batch =
            std::mem::replace(&mut self.waiting, helper.spare.try_recv().unwrap_or_default());
        // A thread that has panicked says so when it is joined.
        let _ = helper.batches.send(batch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Follower for Vec<usize> {
        type Item = usize;

        fn follow(&mut self, items: &[usize]) {
            self.extend(items);
        }
    }

    #[test]
    fn every_item_is_followed_once_and_in_order_across_settling() {
        let (mut aside, mut count) = (Aside::<Vec<usize>>::default(), 0);
        for more in [5, 20 * BATCH + 1, 0, BATCH] {
            (count..count + more).for_each(|item| aside.push(item));
            count += more;
            assert_eq!(*aside.settled(), Vec::from_iter(0..count));
        }
    }
}
