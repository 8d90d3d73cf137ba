//! Where the CLI connects: a Unix socket in a private folder, or else loopback TCP.

use std::{convert::Infallible, io, net::Ipv4Addr, time::Duration};

use futures::{Stream, StreamExt, stream};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;
use tonic::transport::server::Connected;

/// Handshakes run side by side and under a deadline, so a silent caller cannot shut the CLI out.
const HANDSHAKES: usize = 256;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(30);

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

impl Connected for Box<dyn Connection> {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

pub struct Listener {
    address: String,
    socket: Socket,
}

enum Socket {
    Tcp(TcpListener),
    #[cfg(unix)]
    Unix {
        listener: tokio::net::UnixListener,
        /// Removed on drop, and the socket with it.
        _folder: tempfile::TempDir,
    },
}

impl Listener {
    pub async fn bind() -> io::Result<Self> {
        // A socket's path may have about 100 bytes, and CI systems set much longer TMPDIRs.
        #[cfg(unix)]
        if let Some(listener) = std::env::var_os("PLUGIN_UNIX_SOCKET_DIR")
            .map(Into::into)
            .into_iter()
            .chain([std::env::temp_dir(), "/tmp".into()])
            .find_map(|parent| Self::bind_under(&parent))
        {
            return Ok(listener);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok(Self {
            address: format!("tcp|{}", listener.local_addr()?),
            socket: Socket::Tcp(listener),
        })
    }

    #[cfg(unix)]
    fn bind_under(parent: &std::path::Path) -> Option<Self> {
        use std::os::unix::fs::PermissionsExt;

        let folder = tempfile::Builder::new()
            .prefix("kaas-")
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir_in(parent)
            .ok()?;
        let path = folder.path().join("plugin");
        let path = path.to_str().filter(|path| !path.contains(['|', '\n']))?;
        Some(Self {
            address: format!("unix|{path}"),
            socket: Socket::Unix {
                listener: tokio::net::UnixListener::bind(path).ok()?,
                _folder: folder,
            },
        })
    }

    /// The network and the address, as the handshake line has them.
    pub fn address(&self) -> &str {
        &self.address
    }

    async fn accept(&self) -> io::Result<Box<dyn Connection>> {
        Ok(match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Box::new(stream)
            }
            #[cfg(unix)]
            Socket::Unix { listener, .. } => Box::new(listener.accept().await?.0),
        })
    }

    /// The connections of callers that passed `acceptor`.
    pub fn incoming<'a>(
        &'a self,
        acceptor: &'a TlsAcceptor,
    ) -> impl Stream<Item = Result<Box<dyn Connection>, Infallible>> + 'a {
        let accepted = stream::repeat(()).filter_map(move |()| async move {
            let accepted = self.accept().await;
            if let Err(error) = &accepted {
                tracing::warn!(%error, "cannot accept a connection");
                // Running out of file descriptors would otherwise be a busy loop.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            accepted.ok()
        });
        accepted
            .map(|plain| tokio::time::timeout(HANDSHAKE_DEADLINE, acceptor.accept(plain)))
            .buffer_unordered(HANDSHAKES)
            .filter_map(|handshake| async {
                match handshake.map_err(io::Error::from).flatten() {
                    Ok(secured) => Some(Ok(Box::new(secured) as Box<dyn Connection>)),
                    Err(error) => {
                        tracing::warn!(%error, "refused a caller");
                        None
                    }
                }
            })
    }
}
