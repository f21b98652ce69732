//! Sockets of every kind, with Go's defaults: what they are, and moving bytes through them.

use super::address::Network;
use super::descriptor::{Descriptor, HasDescriptor, Progress};
use super::listen::SocketFile;
use super::pause::retry_with_pauses;
use crate::sched::{Call, Direction, Header, Kind, Limit, Object, Reason, Shared};
use crate::sys::transfer::{self, Buffer, RawAddress};
use crate::sys::{Error, Result};
use socket2::{Domain, SockRef, TcpKeepalive, Type};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::time::Duration;

const KEEPALIVE: Duration = Duration::from_secs(15);

#[repr(C)]
pub struct Socket {
    pub(super) header: Header,
    pub(super) traits: Traits,
    pub(super) descriptor: Descriptor,
    file: Option<Box<SocketFile>>,
}

#[derive(Clone, Copy)]
pub(super) struct Traits {
    pub kind: Type,
    pub is_unix: bool,
    /// TCP that gort set up itself, so that a short read means that no more has come.
    pub is_plain_tcp: bool,
    pub is_listener: bool,
    /// Adopted without `O_NONBLOCK`.
    pub is_blocking: bool,
}

// SAFETY: it is `repr(C)`, and `around` makes the header.
unsafe impl Object for Socket {
    const KIND: Kind = Kind::new(b"gSck");
}

impl HasDescriptor for Socket {
    fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }
}

impl Traits {
    pub fn of(network: Network) -> Self {
        let (is_unix, is_plain_tcp) = (network.version.is_none(), network.is_tcp());
        Self { kind: network.kind, is_unix, is_plain_tcp, is_listener: false, is_blocking: false }
    }

    #[inline(never)]
    fn find(socket: SockRef) -> Result<Self> {
        Ok(Self {
            kind: socket.r#type()?,
            is_unix: socket.domain()? == Domain::UNIX,
            // It passes this on to the connections that gort accepts from it.
            is_plain_tcp: socket.is_listener()? && socket.protocol()? == Some(socket2::Protocol::TCP),
            is_listener: socket.is_listener()?,
            is_blocking: !socket.nonblocking()?,
        })
    }
}

/// Accepted connections inherit these options from their listener.
#[inline(never)]
pub(super) fn new(network: Network, domain: Domain) -> Result<socket2::Socket> {
    let socket = socket2::Socket::new(domain, network.kind.nonblocking(), None)?;
    if network.is_tcp() {
        socket.set_tcp_nodelay(true)?;
        set_keepalive(&socket, KEEPALIVE)?;
    } else if network.version.is_some() {
        socket.set_broadcast(true)?;
    }
    Ok(socket)
}

pub(super) fn set_keepalive(socket: &socket2::Socket, period: Duration) -> std::io::Result<()> {
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(period).with_interval(period))
}

impl Socket {
    /// Calls `open` once nothing else can fail, as a peer would see its connection drop.
    pub(super) fn around(
        call: &Call,
        traits: Traits,
        file: Option<SocketFile>,
        open: impl FnOnce() -> Result<socket2::Socket>,
    ) -> Result<Shared<Self>> {
        let descriptor = Descriptor::new(call)?;
        let new = Shared::new(Self { header: Header::new::<Self>(), traits, descriptor, file: file.map(Box::new) })?;
        new.descriptor.own(open()?.into());
        Ok(new)
    }

    /// # Safety
    /// The caller owns the descriptor, and gives it up if this succeeds.
    pub unsafe fn adopt(call: &Call, socket: BorrowedFd) -> Result<Shared<Self>> {
        // SAFETY: the caller's promise.
        let take = || Ok(unsafe { socket2::Socket::from_raw_fd(socket.as_raw_fd()) });
        Self::around(call, Traits::find(SockRef::from(&socket))?, None, take)
    }

    pub fn is_stream(&self) -> bool {
        self.traits.kind == Type::STREAM && !self.traits.is_listener
    }

    /// Counts in `count` what it stored, which is part of a datagram if it fails with EMSGSIZE.
    #[inline(always)]
    pub fn read(&self, call: &Call, buffer: &mut Buffer, limit: &mut Limit, count: &mut usize) -> Result {
        static REASON: Reason = Reason::external("gort_read");
        if !self.is_stream() {
            return self.read_message(call, &REASON, buffer, limit, (count, None));
        } else if buffer.is_empty() {
            return self.descriptor.check_open();
        }
        *count = self.descriptor.perform(call, (&REASON, &self.header), Direction::Read, limit, |socket| {
            let (count, may_stop_early) = match self.traits.is_unix {
                true => transfer::receive_noting_control(socket, buffer)?,
                false => (transfer::receive(socket, buffer, 0, None)?, !self.traits.is_plain_tcp),
            };
            match count {
                0 => Err(Error::EOF),
                _ if count < buffer.len() && !may_stop_early => Ok(Progress::DoneAndExhausted(count)),
                _ => Ok(Progress::Done(count)),
            }
        })?;
        Ok(())
    }

    pub fn receive_from(
        &self,
        call: &Call,
        buffer: &mut Buffer,
        limit: &mut Limit,
        outputs: (&mut usize, Option<&mut RawAddress>),
    ) -> Result {
        static REASON: Reason = Reason::external("gort_recv_from");
        self.read_message(call, &REASON, buffer, limit, outputs)
    }

    #[inline(never)]
    fn read_message(
        &self,
        call: &Call,
        reason: &'static Reason,
        buffer: &mut Buffer,
        limit: &mut Limit,
        (count, mut from): (&mut usize, Option<&mut RawAddress>),
    ) -> Result {
        let Traits { kind, is_listener, .. } = self.traits;
        if kind == Type::STREAM || is_listener {
            return Err(Error::INVALID);
        }
        let length = self.descriptor.perform(call, (reason, &self.header), Direction::Read, limit, |socket| {
            transfer::receive(socket, buffer, libc::MSG_TRUNC, from.as_deref_mut()).map(Progress::Done)
        })?;
        *count = length.min(buffer.len());
        match length {
            0 if kind == Type::SEQPACKET => Err(Error::EOF),
            _ if length > buffer.len() => Err(Error::from_errno(libc::EMSGSIZE)),
            _ => Ok(()),
        }
    }

    /// Writes all of `bytes`, and counts in `written` what went out, whether or not it fails.
    #[inline(always)]
    pub fn write(&self, call: &Call, bytes: &[u8], limit: &mut Limit, written: &mut usize) -> Result {
        static REASON: Reason = Reason::external("gort_write");
        if self.traits.is_listener {
            return Err(Error::INVALID);
        } else if bytes.is_empty() && self.traits.kind == Type::SEQPACKET {
            // The peer would take an empty message for the end.
            return self.descriptor.check_open();
        }
        self.descriptor.perform(call, (&REASON, &self.header), Direction::Write, limit, |socket| {
            *written += transfer::send(socket, &bytes[*written..], None)?;
            Ok(if *written == bytes.len() { Progress::Done(()) } else { Progress::Partial })
        })
    }

    /// Writes two slices to a stream, in one system call if it can. It leaves in them what has not gone out.
    #[inline(always)]
    pub fn write_both(&self, call: &Call, parts: &mut [&[u8]; 2], limit: &mut Limit) -> Result {
        static REASON: Reason = Reason::external("gort_write");
        self.descriptor.perform(call, (&REASON, &self.header), Direction::Write, limit, |socket| {
            let mut sent = match *parts {
                [only, []] | [[], only] => transfer::send(socket, only, None),
                both => transfer::send_both(socket, both),
            }?;
            for part in parts.iter_mut() {
                let own = sent.min(part.len());
                (*part, sent) = (&part[own..], sent - own);
            }
            Ok(if matches!(parts, [[], []]) { Progress::Done(()) } else { Progress::Partial })
        })
    }

    pub fn send_to(&self, call: &Call, bytes: &[u8], to: &RawAddress, limit: &mut Limit) -> Result {
        static REASON: Reason = Reason::external("gort_send_to");
        let send = |socket: BorrowedFd| transfer::send(socket, bytes, Some(to)).map(drop);
        if self.traits.kind == Type::STREAM || self.traits.kind == Type::SEQPACKET {
            Err(Error::INVALID)
        } else if self.traits.is_unix {
            // Only a connected socket is told when the receiver has room.
            let _pin = self.header.pin();
            retry_with_pauses(call, limit, || self.descriptor.with(send))
        } else {
            let attempt = |socket: BorrowedFd| send(socket).map(Progress::Done);
            self.descriptor.perform(call, (&REASON, &self.header), Direction::Write, limit, attempt)
        }
    }

    #[inline(never)]
    pub(super) fn with<T>(&self, work: impl FnOnce(&socket2::Socket) -> std::io::Result<T>) -> Result<T> {
        self.descriptor.with(|socket| Ok(work(&SockRef::from(&socket))?))
    }

    pub fn local_address(&self) -> Result<RawAddress> {
        self.with(|socket| Ok((&socket.local_addr()?).into()))
    }

    pub fn peer_address(&self) -> Result<RawAddress> {
        self.with(|socket| Ok((&socket.peer_addr()?).into()))
    }

    pub fn shut_down(&self, call: &Call, direction: Direction) -> Result {
        let Traits { kind, is_listener, .. } = self.traits;
        if is_listener || kind == Type::DGRAM {
            return Err(Error::INVALID);
        }
        // A reader that this wakes may free the socket.
        let _pin = self.header.pin();
        self.with(|socket| {
            socket.shutdown(if direction == Direction::Read { Shutdown::Read } else { Shutdown::Write })
        })?;
        // A Unix socket with a full buffer reports no event.
        self.descriptor.rouse(call, direction);
        Ok(())
    }

    pub fn close(&self, call: &Call) {
        let _pin = self.header.pin();
        // The file goes first, while the socket keeps its inode from being reused.
        if let Some(file) = self.file.as_ref().filter(|_| self.descriptor.check_open().is_ok()) {
            call.outside(|| file.remove());
        }
        let _ = self.descriptor.close(call, &self.header);
    }
}
