//! Turns a panic into a diagnostic. Uncaught, it would show only as "Request cancelled".
//!
//! Only the place is reported, because a panic's message often quotes the data at hand.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
};

use futures::FutureExt;

use crate::terraform::Diagnostic;

// The hook has no other way to whoever catches the panic, which is on the same thread.
thread_local! {
    static PLACE: Cell<String> = const { Cell::new(String::new()) };
}

/// Replaces the hook that prints. Whoever catches a panic decides whether it is worth a word.
pub fn install() {
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|place| format!(" at {place}"));
        let place = place.unwrap_or_default();
        if std::thread::current().name() == Some("main") {
            // Nothing catches this one. The CLI shows a line that starts like this.
            eprintln!("panic: the provider stopped{place}");
        }
        PLACE.set(place);
    }));
}

pub async fn catch<T>(work: impl Future<Output = Result<T, Diagnostic>>) -> Result<T, Diagnostic> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.unwrap_or_else(|_| {
        Err(Diagnostic::bug(format!(
            "The provider panicked{}. The state of this resource is as it was. If an apply was \
             under way, the next one picks up whatever it had written.",
            PLACE.take()
        )))
    })
}
