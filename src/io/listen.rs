//! Listening, and accepting.

use super::address::Network;
use super::descriptor::Progress;
use super::host::{self, Version};
use super::socket::{self, Socket, Traits};
use crate::sched::{self, Call, Direction, Limit, Reason, Shared};
use crate::sys::clock::NEVER;
use crate::sys::{Error, Result, fork, poll};
use socket2::{SockAddr, SockRef, Type};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct ListenOptions {
    pub reuse_port: bool,
    /// The kernel lowers it to net.core.somaxconn.
    pub backlog: i32,
}

/// The file that binding a Unix socket made.
pub struct SocketFile {
    path: PathBuf,
    identity: (u64, u64),
    generation: u32,
}

#[inline(never)]
fn identity_of(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl SocketFile {
    fn at(path: &Path) -> Option<Self> {
        Some(Self {
            path: std::path::absolute(path).ok()?,
            identity: identity_of(path)?,
            generation: fork::generation(),
        })
    }

    /// Leaves a parent's file alone, and one that a successor has put in its place.
    pub fn remove(&self) {
        if self.generation == fork::generation() && identity_of(&self.path) == Some(self.identity) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

#[inline(never)]
fn bind(
    network: Network,
    address: &SockAddr,
    options: &ListenOptions,
) -> Result<(socket2::Socket, Option<SocketFile>)> {
    let socket = socket::new(network, address.domain())?;
    if network.is_tcp() {
        socket.set_reuse_address(true)?;
    }
    if options.reuse_port {
        socket.set_reuse_port(true)?;
    }
    if address.is_ipv6() {
        socket.set_only_v6(network.version == Some(Version::V6))?;
    }
    socket.bind(address)?;
    if network.kind != Type::DGRAM {
        socket.listen(options.backlog)?;
    }
    Ok((socket, address.as_pathname().and_then(SocketFile::at)))
}

#[inline(never)]
fn accept(listener: BorrowedFd) -> Result<Option<socket2::Socket>> {
    match SockRef::from(&listener).accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC).map_err(Error::from) {
        // The client gave up while it was queued.
        Err(error) if error.is_errno(libc::ECONNABORTED) || error.is_errno(libc::EINTR) => Ok(None),
        result => result.map(|(connection, _)| Some(connection)),
    }
}

impl Socket {
    /// Takes the first of the host's addresses that this machine has, preferring IPv4 as Go does.
    pub fn listen(call: &Call, network: Network, address: &[u8], options: &ListenOptions) -> Result<Shared<Self>> {
        if options.reuse_port && network.version.is_none() {
            return Err(Error::INVALID);
        }
        let mut addresses = network.resolve(call, address, host::WILDCARD, &mut Limit::new(NEVER))?;
        addresses.sort_by_key(|address| address.as_socket_ipv6().is_some_and(|address| !address.ip().is_unspecified()));
        let mut first_failure = None;
        for address in &addresses {
            match call.outside(|| bind(network, address, options)) {
                Ok((socket, file)) => {
                    let traits = Traits { is_listener: network.kind != Type::DGRAM, ..Traits::of(network) };
                    return Self::around(call, traits, file, || Ok(socket));
                }
                Err(error) if error.is_errno(libc::EAFNOSUPPORT) || error.is_errno(libc::EADDRNOTAVAIL) => {
                    first_failure.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        Err(first_failure.unwrap_or(Error::NO_HOST))
    }

    pub fn accept(&self, call: &Call, limit: &mut Limit) -> Result<Shared<Self>> {
        static REASON: Reason = Reason::external("gort_accept");
        let (traits, descriptor, purpose) = (self.traits, &self.descriptor, (&REASON, &self.header));
        if !traits.is_listener {
            return Err(Error::INVALID);
        }
        let attempt = |listener: BorrowedFd| match traits.is_blocking {
            false => Ok(accept(listener)?.map_or(Progress::Partial, |connection| Progress::Done(Some(connection)))),
            true if poll::is_ready(listener.as_raw_fd(), libc::POLLIN)? => Ok(Progress::Done(None)),
            true => Err(Error::from_errno(libc::EAGAIN)),
        };
        let accept = |limit: &mut Limit| {
            loop {
                // No flag keeps one accept from blocking, and another process may take the connection first.
                let accepted = match descriptor.retry(call, purpose, Direction::Read, limit, attempt)? {
                    None => descriptor.lend(call, |listener| sched::blocking(call, || accept(listener))),
                    connection => Ok(connection),
                };
                match accepted {
                    Ok(Some(connection)) => return Ok(connection),
                    Err(error) if !error.is_errno(libc::EAGAIN) => return Err(error),
                    _ => {}
                }
            }
        };
        Self::around(call, Traits { is_listener: false, is_blocking: false, ..traits }, None, || {
            descriptor.in_turn(call, purpose, Direction::Read, limit, accept)
        })
    }
}
