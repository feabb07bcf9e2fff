//go:build !unix

package wire

import (
	"errors"
	"net"
)

// isPrivate is false, since nothing is known of other systems' permissions.
func isPrivate(string) bool { return false }

// receiveMemory fails, since only Unix passes descriptors over a socket.
func receiveMemory(*net.UnixConn) (memory sharedMemory, unmap func(), err error) {
	return nil, nil, errors.ErrUnsupported
}
