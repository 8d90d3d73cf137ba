//! A stream that remembers the TLS alert that ended it.
//!
//! In TLS 1.3 a server refuses a client certificate only after our side of the handshake has
//! ended. hyper flattens that alert into "connection closed", which would read as an outage.

use std::{
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Failure, dial::Stream, tls};

pub(super) struct Observed {
    pub stream: Box<dyn Stream>,
    pub alert: Arc<OnceLock<Failure>>,
}

impl AsyncRead for Observed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if let Poll::Ready(Err(error)) = &read
            && let Some(failure) = tls::explain(error, "the server")
        {
            self.alert.get_or_init(|| failure);
        }
        read
    }
}

impl Observed {
    /// A write can hit the closed socket while the alert that explains it is still unread.
    fn after_write<T>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        written: Poll<std::io::Result<T>>,
    ) -> Poll<std::io::Result<T>> {
        if matches!(written, Poll::Ready(Err(_))) {
            let _ = self.poll_read(cx, &mut ReadBuf::new(&mut [0]));
        }
        written
    }
}

impl AsyncWrite for Observed {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<std::io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.after_write(cx, written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        let flushed = Pin::new(&mut self.stream).poll_flush(cx);
        self.after_write(cx, flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
