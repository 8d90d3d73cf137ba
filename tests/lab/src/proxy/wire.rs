//! The network between a client and the proxy, which can be slow or go silent.

use std::{
    io,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream},
    net::TcpStream,
    sync::mpsc,
    time::{Instant, sleep_until},
};

/// Carries bytes both ways until either end closes. Delaying bytes, and not requests, makes TLS
/// handshakes and HTTP/2 flow control cost what they would on a real network.
///
/// `delivered` counts the bytes for the client.
pub async fn carry(
    client: TcpStream,
    proxy: DuplexStream,
    round_trip: Duration,
    silent: &AtomicBool,
    delivered: &AtomicUsize,
) {
    client.set_nodelay(true).ok();
    let (from_client, to_client) = client.into_split();
    let (from_proxy, to_proxy) = tokio::io::split(proxy);
    if !round_trip.is_zero() {
        // TCP's own handshake.
        tokio::time::sleep(round_trip).await;
    }
    tokio::select! {
        _ = one_way(from_client, to_proxy, round_trip / 2, silent, None) => {}
        _ = one_way(from_proxy, to_client, round_trip / 2, silent, Some(delivered)) => {}
    }
}

async fn one_way(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    delay: Duration,
    silent: &AtomicBool,
    counter: Option<&AtomicUsize>,
) -> io::Result<((), ())> {
    let (sent, mut in_flight) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 64 * 1024];
        while let count @ 1.. = from.read(&mut buffer).await? {
            sent.send((Instant::now() + delay, buffer[..count].to_vec()))
                .ok();
        }
        Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = in_flight.recv().await {
            if !delay.is_zero() {
                sleep_until(due).await;
            }
            if !silent.load(Ordering::Relaxed) {
                if let Some(counter) = counter {
                    counter.fetch_add(bytes.len(), Ordering::Relaxed);
                }
                to.write_all(&bytes).await?;
            }
        }
        Ok(())
    };
    tokio::try_join!(read, write)
}
