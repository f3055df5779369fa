// Package polled reads and writes sockets and pipes that never block, without
// telling the scheduler that they might.
//
// An ordinary system call wakes the runtime's monitor thread, which then naps
// and looks again until the process is idle. For a relay that is idle between
// calls, that is a fifth of its CPU.
package polled

import (
	"io"
	"net"
	"syscall"
)

// A File is a socket or a pipe that the runtime polls.
type File interface {
	io.ReadWriter
	syscall.Conn
}

type conn struct {
	*net.TCPConn
	rw io.ReadWriter
}

func (c *conn) Read(p []byte) (int, error)  { return c.rw.Read(p) }
func (c *conn) Write(p []byte) (int, error) { return c.rw.Write(p) }

// Conn is [Wrap] for a connection. One that is not TCP comes back as it is.
func Conn(c net.Conn) net.Conn {
	if tcp, ok := c.(*net.TCPConn); ok {
		return &conn{tcp, Wrap(tcp)}
	}
	return c
}

// A Listener applies [Conn] to what it accepts.
type Listener struct{ net.Listener }

// Accept implements [net.Listener].
func (l Listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return Conn(c), err
}
