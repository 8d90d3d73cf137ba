//! Loopback ports that stay ours while nothing listens on them.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

/// A reserved TCP port. Until something binds it, connections to it are refused.
///
/// It lies below the range that kernels hand out, so no other socket gets it by chance. Labs in
/// other processes are kept off it by holding the UDP port of the same number.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        (0..1000)
            .find_map(|_| {
                let address = (Ipv4Addr::LOCALHOST, fastrand::u16(12000..32000));
                let claim = UdpSocket::bind(address).ok()?;
                // Bound without listening, so it cannot take a connection that is meant to fail.
                let trial = tokio::net::TcpSocket::new_v4().ok()?;
                trial.set_reuseaddr(true).ok()?;
                trial.bind(address.into()).ok()?;
                Some(Self(claim))
            })
            .expect("find a free loopback port")
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().expect("a bound socket has an address")
    }
}
