package ports

import (
	"context"
	"encoding/binary"
	"io"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"sandkeeper/agent/sys"
)

const (
	socketFlags = syscall.SOCK_NONBLOCK | syscall.SOCK_CLOEXEC
	backlog     = 1024
)

// socket is one that never needs a thread, which those of package net may.
type socket struct {
	file *os.File
	raw  syscall.RawConn
	fd   int

	// The kernel tells of a reset once. If a write hears of it, reading finds what looks like an ordinary end.
	mutex    sync.Mutex
	isBroken bool
}

// newSocket takes the descriptor that `open` gives.
func newSocket(open func() (int, error)) (made *socket, err error) {
	sys.Briefly(func() {
		var fd int
		if fd, err = open(); err == nil {
			made = &socket{file: os.NewFile(uintptr(fd), ""), fd: fd}
			made.raw, _ = made.file.SyscallConn()
		}
	})
	return made, err
}

// openSocket gives a socket that `begin` has connected or bound.
func openSocket(place netip.AddrPort, kind int, begin func(int, syscall.Sockaddr) error) (*socket, error) {
	family, address := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Port: int(place.Port()), Addr: place.Addr().As16()})
	if place.Addr().Is4() {
		family, address = syscall.AF_INET, &syscall.SockaddrInet4{Port: int(place.Port()), Addr: place.Addr().As4()}
	}
	return newSocket(func() (int, error) {
		fd, err := syscall.Socket(family, kind|socketFlags, 0)
		if err == nil {
			if err = begin(fd, address); err != nil {
				_ = syscall.Close(fd)
			}
		}
		return fd, err
	})
}

// Until closeWrite, closing a connection resets it: a peer whose host or agent has died must not take a part for the whole.
func tune(fd int) {
	_ = syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_NODELAY, 1)
	_ = syscall.SetsockoptLinger(fd, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1})
}

func dial(ctx context.Context, place netip.AddrPort) (*socket, error) {
	peer, err := openSocket(place, syscall.SOCK_STREAM, func(fd int, address syscall.Sockaddr) error {
		tune(fd)
		if err := syscall.Connect(fd, address); err != syscall.EINPROGRESS {
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { peer.giveUpIn(0) })()
	if failure := peer.raw.Write(func(uintptr) bool {
		sys.Briefly(func() { err = peer.checkConnected() })
		return err != syscall.ENOTCONN
	}); failure != nil {
		err = failure
	}
	if err != nil {
		peer.close()
		return nil, err
	}
	return peer, nil
}

func (s *socket) checkConnected() error {
	pending, _ := syscall.GetsockoptInt(s.fd, syscall.SOL_SOCKET, syscall.SO_ERROR)
	switch errno := syscall.Errno(pending); errno {
	case 0:
		_, err := syscall.Getpeername(s.fd)
		return err
	case syscall.ECONNRESET, syscall.EPIPE:
		// A quick server has come and gone, and may have said something.
		s.isBroken = true
		return nil
	default:
		return errno
	}
}

func listen(place netip.AddrPort) (*socket, error) {
	return openSocket(place, syscall.SOCK_STREAM, func(fd int, address syscall.Sockaddr) error {
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
		if err := syscall.Bind(fd, address); err != nil {
			return err
		}
		return syscall.Listen(fd, backlog)
	})
}

func (s *socket) accept() (peer *socket, err error) {
	if failure := s.raw.Read(func(uintptr) bool {
		peer, err = newSocket(func() (int, error) {
			fd, _, err := syscall.Accept4(s.fd, socketFlags)
			if err == nil {
				tune(fd)
			}
			return fd, err
		})
		return err != syscall.EAGAIN
	}); failure != nil {
		return nil, failure
	}
	return peer, err
}

// destination is where the client of an accepted connection sent it, before any redirection.
func (s *socket) destination() (place netip.AddrPort) {
	const originalDestination = 80
	sys.Briefly(func() {
		// That type has the size of a sockaddr_in.
		if found, err := syscall.GetsockoptIPv6Mreq(s.fd, syscall.IPPROTO_IP, originalDestination); err == nil {
			place = netip.AddrPortFrom(netip.AddrFrom4([4]byte(found.Multiaddr[4:])), binary.BigEndian.Uint16(found.Multiaddr[2:]))
		} else if own, err := syscall.Getsockname(s.fd); err == nil {
			if own, ok := own.(*syscall.SockaddrInet4); ok {
				place = netip.AddrPortFrom(netip.AddrFrom4(own.Addr), uint16(own.Port))
			}
		}
	})
	return place
}

// receive waits for a datagram.
func (s *socket) receive(packet []byte) (length int, from syscall.Sockaddr, err error) {
	err = s.raw.Read(func(uintptr) bool {
		var failure error
		sys.Briefly(func() { length, from, failure = syscall.Recvfrom(s.fd, packet, 0) })
		return failure == nil
	})
	return length, from, err
}

// sendTo drops a datagram for which there is no room.
func (s *socket) sendTo(packet []byte, to syscall.Sockaddr) {
	_ = s.raw.Control(func(uintptr) { sys.Briefly(func() { _ = syscall.Sendto(s.fd, packet, 0, to) }) })
}

// transfer makes one read or write, which doesn't wait.
func (s *socket) transfer(call uintptr, bytes []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	count, _, errno := syscall.RawSyscall(call, uintptr(s.fd), uintptr(unsafe.Pointer(&bytes[0])), uintptr(len(bytes)))
	switch {
	case errno != 0:
		s.isBroken = s.isBroken || errno != syscall.EAGAIN
		return 0, errno
	case count > 0:
		return int(count), nil
	case s.isBroken:
		return 0, syscall.ECONNRESET
	}
	return 0, io.EOF
}

// passOn waits for bytes, and writes up to `most` of them. It has a buffer only while it has the turn.
func (s *socket) passOn(to io.Writer, most int, turn sync.Locker) (err error) {
	if failure := s.raw.Read(func(uintptr) bool {
		turn.Lock()
		defer turn.Unlock()
		buffer := sys.Buffer()
		defer sys.Recycle(buffer)
		var count int
		if count, err = s.transfer(syscall.SYS_READ, buffer[:min(most, len(buffer))]); err == nil {
			_, err = to.Write(buffer[:count])
		}
		return err != syscall.EAGAIN
	}); failure != nil {
		return failure
	}
	return err
}

func (s *socket) Write(bytes []byte) (written int, err error) {
	if failure := s.raw.Write(func(uintptr) bool {
		for err = nil; err == nil && written < len(bytes); {
			var count int
			count, err = s.transfer(syscall.SYS_WRITE, bytes[written:])
			written += count
		}
		return err != syscall.EAGAIN
	}); failure != nil {
		return written, failure
	}
	return written, err
}

func (s *socket) closeWrite() {
	sys.Briefly(func() {
		_ = syscall.SetsockoptLinger(s.fd, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{})
		_ = syscall.Shutdown(s.fd, syscall.SHUT_WR)
	})
}

// giveUpIn fails reading at once, and writing after the delay.
func (s *socket) giveUpIn(delay time.Duration) {
	_ = s.file.SetReadDeadline(time.Unix(1, 0))
	_ = s.file.SetWriteDeadline(time.Now().Add(delay))
}

// close must come after all reading and writing.
func (s *socket) close() { sys.Briefly(func() { s.file.Close() }) }
