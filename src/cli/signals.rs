//! Ending on SIGTERM or Ctrl-C.

use tokio::signal::unix::{SignalKind, signal};

/// Listens from now on, and ends at the first signal. A second one ends the process at once,
/// which loses nothing.
pub fn stop_requested() -> impl Future<Output = ()> {
    let listen = |kind| signal(kind).expect("these signals can be caught");
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate()), listen(SignalKind::interrupt()));
    let mut next = async move || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    async move {
        next().await;
        tracing::info!("stopping after a last flush");
        tokio::spawn(async move {
            next().await;
            std::process::exit(1);
        });
    }
}
