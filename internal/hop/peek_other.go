//go:build !unix

package hop

import "net"

// Without a look at an idle socket, only net/http's transport notices that it was closed.
const canPeek = false

func peeker(net.Conn) func() bool { return func() bool { return false } }
