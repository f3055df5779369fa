//go:build unix

package hop

import (
	"errors"
	"net"
	"syscall"
)

const canPeek = true

// peeker returns a test of whether an idle connection is still fit for use.
func peeker(c net.Conn) func() bool {
	unfit := func() bool { return false }
	socket, ok := c.(syscall.Conn)
	if !ok {
		return unfit
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return unfit
	}
	var quiet bool
	var one [1]byte
	// The socket does not block. A byte that is read spoils the connection, as does its end.
	read := func(fd uintptr) {
		_, err := syscall.Read(int(fd), one[:])
		quiet = errors.Is(err, syscall.EAGAIN)
	}
	return func() bool { return raw.Control(read) == nil && quiet }
}
