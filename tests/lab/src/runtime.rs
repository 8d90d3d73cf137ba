//! The one async runtime behind the lab's blocking interface.

use std::sync::LazyLock;

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .expect("start the lab's runtime")
});

/// Unlike tokio's own `block_on`, this may be called from a `#[tokio::test]`.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let _context = RUNTIME.enter();
    futures::executor::block_on(tokio::task::unconstrained(future))
}

/// A background task that ends when dropped.
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(RUNTIME.spawn(future))
    }

    /// Ends it, and waits until what it held is dropped.
    pub async fn stop(mut self) {
        self.0.abort();
        (&mut self.0).await.ok();
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
