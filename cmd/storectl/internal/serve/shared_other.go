//go:build !unix

package serve

import (
	"errors"
	"net"
)

// receiveMemory fails, since only Unix passes descriptors over a socket.
func receiveMemory(*net.UnixConn) (memory sharedMemory, unmap func(), err error) {
	return nil, nil, errors.ErrUnsupported
}
