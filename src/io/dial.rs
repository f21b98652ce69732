//! Connecting. A host's addresses are tried in order, and a silent one does not hold up the next for long.

use super::address::Network;
use super::foreign::wait_for_descriptors;
use super::host;
use super::pause::retry_with_pauses;
use super::socket::{self, Socket, Traits};
use crate::sched::{Call, Limit, Reason, Shared};
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::{Error, Result};
use socket2::{Domain, SockAddr};
use std::os::fd::AsRawFd;

/// How long an address has to itself, as in Go.
const HEAD_START: i64 = 300 * MILLISECOND;

impl Socket {
    pub fn dial(call: &Call, network: Network, address: &[u8], limit: &mut Limit) -> Result<Shared<Self>> {
        let addresses = network.resolve(call, address, host::LOOPBACK, limit)?;
        Self::around(call, Traits::of(network), None, || match network.version {
            Some(_) => race(call, network, &addresses, limit),
            None => connect_locally(call, network, &addresses[0], limit),
        })
    }

    /// Two Unix sockets that are connected to each other.
    pub fn pair(call: &Call, network: Network) -> Result<[Shared<Self>; 2]> {
        if network.version.is_some() {
            return Err(Error::NETWORK);
        }
        let (one, other) = call.outside(|| new_pair(network))?;
        let own = |end| Self::around(call, Traits::of(network), None, || Ok(end));
        Ok([own(one)?, own(other)?])
    }
}

#[inline(never)]
fn new_pair(network: Network) -> Result<(socket2::Socket, socket2::Socket)> {
    Ok(socket2::Socket::pair(Domain::UNIX, network.kind.nonblocking(), None)?)
}

#[inline(never)]
fn connect(socket: &socket2::Socket, address: &SockAddr) -> Result {
    Ok(socket.connect(address)?)
}

#[inline(never)]
fn new_local(network: Network) -> Result<socket2::Socket> {
    let socket = socket::new(network, Domain::UNIX)?;
    if network.kind == socket2::Type::DGRAM {
        // An empty name has the kernel pick an abstract one. Without any, no reply could come.
        socket.bind(&SockAddr::unix("")?)?;
    }
    Ok(socket)
}

/// A full backlog fails with EAGAIN, and no event tells when there is room.
fn connect_locally(call: &Call, network: Network, address: &SockAddr, limit: &mut Limit) -> Result<socket2::Socket> {
    let socket = new_local(network)?;
    retry_with_pauses(call, limit, || call.outside(|| connect(&socket, address)))?;
    Ok(socket)
}

struct Attempt<'a> {
    socket: socket2::Socket,
    address: &'a SockAddr,
}

impl<'a> Attempt<'a> {
    fn start(network: Network, address: &'a SockAddr) -> Result<Self> {
        let socket = socket::new(network, address.domain())?;
        match connect(&socket, address) {
            Err(error) if !error.is_errno(libc::EINPROGRESS) => Err(error),
            _ => Ok(Self { socket, address }),
        }
    }

    /// Calling `connect` again tells how the first call is doing.
    #[inline(never)]
    fn is_connected(&self) -> Result<bool> {
        match connect(&self.socket, self.address) {
            Err(error) if error.is_errno(libc::EALREADY) => Ok(false),
            Err(error) if !error.is_errno(libc::EISCONN) => Err(error),
            // The kernel may pick the closed port that we dial as our own, and connect us to ourselves.
            _ if self.socket.local_addr()? == *self.address => Err(Error::from_errno(libc::ECONNREFUSED)),
            _ => Ok(true),
        }
    }
}

/// Returns the first connection to be made, or the first failure if none is.
fn race(call: &Call, network: Network, mut untried: &[SockAddr], limit: &mut Limit) -> Result<socket2::Socket> {
    static REASON: Reason = Reason::external("gort_dial");
    let (mut attempts, mut first_failure, mut next_at) = (Vec::<Attempt>::new(), None, 0);
    loop {
        let mut index = 0;
        while let Some(attempt) = attempts.get(index) {
            match attempt.is_connected() {
                Ok(true) => return Ok(attempts.swap_remove(index).socket),
                Ok(false) => index += 1,
                Err(error) => {
                    first_failure.get_or_insert(error);
                    attempts.remove(index);
                    next_at = 0;
                }
            }
        }
        let now = clock::now();
        if now >= next_at
            && let Some(address) = untried.split_off_first()
        {
            match Attempt::start(network, address) {
                Ok(attempt) => {
                    attempts.push(attempt);
                    next_at = now + HEAD_START;
                }
                Err(error) => _ = first_failure.get_or_insert(error),
            }
            continue;
        }
        if attempts.is_empty() {
            return Err(first_failure.unwrap_or(Error::NO_HOST));
        } else if limit.has_passed() {
            return Err(Error::TIMEOUT);
        }
        let until = limit.deadline().min(if untried.is_empty() { NEVER } else { next_at });
        let request =
            |attempt: &Attempt| libc::pollfd { fd: attempt.socket.as_raw_fd(), events: libc::POLLOUT, revents: 0 };
        let requests: Vec<_> = attempts.iter().map(request).collect();
        let mut step = Limit::new(if until == NEVER { NEVER } else { until - now });
        match wait_for_descriptors(call, &REASON, &requests, &mut step) {
            Ok(()) | Err(Error::TIMEOUT) => {}
            Err(error) => return Err(error),
        }
    }
}
