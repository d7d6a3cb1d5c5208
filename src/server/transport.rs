//! A connection's bytes, over plain TCP or TLS.
//!
//! Plain TCP goes straight to the socket, so a response still leaves in one vectored write and without a copy.

use std::io::{self, BufRead, IoSlice, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use rustls::ServerConnection;
use tokio::io::{AsyncRead, Interest, ReadBuf, Ready};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio_rustls::server::TlsStream;

pub struct Transport {
    socket: TcpStream,
    /// Both halves need it. They belong to one task, so neither ever waits for the lock.
    tls: Option<Box<Mutex<Tls>>>,
}

struct Tls {
    session: ServerConnection,
    /// The caller's bytes that are encrypted, and have not all reached the socket.
    unsent_bytes: usize,
}

pub struct Reader<'a> {
    socket: ReadHalf<'a>,
    tls: Option<&'a Mutex<Tls>>,
}

pub struct Writer<'a> {
    socket: WriteHalf<'a>,
    tls: Option<&'a Mutex<Tls>>,
}

impl From<TcpStream> for Transport {
    fn from(socket: TcpStream) -> Self {
        Self { socket, tls: None }
    }
}

impl From<TlsStream<TcpStream>> for Transport {
    fn from(stream: TlsStream<TcpStream>) -> Self {
        let (socket, session) = stream.into_inner();
        Self { socket, tls: Some(Box::new(Mutex::new(Tls { session, unsent_bytes: 0 }))) }
    }
}

impl Transport {
    /// Makes closing reset the connection. Otherwise the kernel keeps what the client has not read.
    pub fn discard_unsent(&self) {
        // It fails only if the connection is gone already.
        let _ = self.socket.set_zero_linger();
    }

    pub fn split(&mut self) -> (Reader<'_>, Writer<'_>) {
        let ((reader, writer), tls) = (self.socket.split(), self.tls.as_deref());
        (Reader { socket: reader, tls }, Writer { socket: writer, tls })
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            // Without a goodbye, or the alert that is waiting, a client reports a cut connection.
            tls.get_mut().session.send_close_notify();
            let _ = tls.get_mut().flush(&self.socket);
        }
    }
}

impl AsyncRead for Reader<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Some(tls) = self.tls else { return Pin::new(&mut self.socket).poll_read(context, buffer) };
        let (socket, before) = (self.socket.as_ref(), buffer.remaining());
        let session = &mut tls.lock().session;
        while buffer.remaining() > 0 {
            match session.reader().into_first_chunk() {
                Ok(chunk) if !chunk.is_empty() => {
                    let bytes = chunk.len().min(buffer.remaining());
                    buffer.put_slice(&chunk[..bytes]);
                    session.reader().consume(bytes);
                    continue;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // The end, with or without a goodbye. Frames carry their length, so a cut one is noticed.
                _ => break,
            }
            match socket.poll_read_ready(context) {
                Poll::Pending if buffer.remaining() < before => break,
                ready => ready!(ready)?,
            }
            match session.read_tls(&mut Unwaiting(socket)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                read => read?,
            };
            session.process_new_packets().map_err(io::Error::other)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl Writer<'_> {
    /// Returns how many bytes have reached the socket, and never waits. After `WouldBlock`, the next call must
    /// begin with the same bytes, because some of them may be encrypted already.
    pub fn try_write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let Some(tls) = self.tls else { return self.socket.try_write_vectored(slices) };
        let tls = &mut *tls.lock();
        if tls.unsent_bytes == 0 {
            tls.unsent_bytes = tls.session.writer().write_vectored(slices)?;
        }
        tls.flush(self.socket.as_ref())?;
        Ok(std::mem::take(&mut tls.unsent_bytes))
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.try_write_vectored(&[IoSlice::new(bytes)]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.writable().await?,
                written => bytes = &bytes[written?..],
            }
        }
        Ok(())
    }

    pub async fn writable(&self) -> io::Result<()> {
        self.socket.writable().await
    }

    /// The state of the socket itself, whatever TLS holds.
    pub async fn ready(&self, interest: Interest) -> io::Result<Ready> {
        self.socket.ready(interest).await
    }
}

impl Tls {
    fn flush(&mut self, socket: &TcpStream) -> io::Result<()> {
        while self.session.wants_write() {
            self.session.write_tls(&mut Unwaiting(socket))?;
        }
        Ok(())
    }
}

/// A socket that fails with `WouldBlock` where it would have to wait.
struct Unwaiting<'a>(&'a TcpStream);

impl Read for Unwaiting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.try_read(buffer)
    }
}

impl Write for Unwaiting<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(bytes)
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
