//go:build amd64 || arm64

package faults

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// bbolt has no hook for its writes, so these tests have the kernel show them the test process's
// own system calls, with seccomp. That needs no privilege, and sees every thread.

// A call is a system call that is about to change a file or make it durable.
type call struct {
	number uintptr
	args   [6]uint64
}

var intercepted = []uint32{unix.SYS_PWRITE64, unix.SYS_FTRUNCATE, unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_RENAMEAT}

// memory copies what an argument points at.
func (c call) memory(arg, size int) []byte {
	b := make([]byte, size)
	local := unix.Iovec{Base: &b[0]}
	local.SetLen(size)
	n, _ := unix.ProcessVMReadv(os.Getpid(), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(c.args[arg]), Len: size}}, 0)
	return b[:max(n, 0)]
}

func (c call) path(arg int) string {
	path, _, _ := bytes.Cut(c.memory(arg, unix.PathMax), []byte{0})
	return string(path)
}

// An interceptor gives each call to its hook, which returns the error to fail it with, or 0.
type interceptor struct {
	mu   sync.Mutex
	hook func(call) unix.Errno
}

func (in *interceptor) set(hook func(call) unix.Errno) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.hook = hook
}

const (
	interceptVariable = "SAMPLESTORE_INTERCEPT"
	cannotIntercept   = "this kernel cannot intercept system calls"
)

// intercepting runs a test's body in a process of its own, since a filter cannot be removed.
func intercepting(t *testing.T, body func(*interceptor)) {
	if os.Getenv(interceptVariable) == "" {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$", fmt.Sprint("-full=", *full), fmt.Sprint("-seed=", *seed))
		cmd.Env = append(os.Environ(), interceptVariable+"=1")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		if t.Logf("%s", out); bytes.Contains(out, []byte(cannotIntercept)) {
			t.SkipNow()
		}
		return
	}
	listener, err := installFilter()
	if err != nil {
		t.Skipf("%s: %v", cannotIntercept, err)
	}
	in := new(interceptor)
	go in.serve(listener)
	body(in)
}

func installFilter() (listener uintptr, _ error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // loads the call's number
	for i, number := range intercepted {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jt: uint8(len(intercepted) - i)})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
		unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return listener, nil
}

// serve answers the kernel's seccomp_notif with a seccomp_notif_resp, for ever.
func (in *interceptor) serve(listener uintptr) {
	for {
		var request struct {
			id     uint64
			_      [2]uint32
			number int32
			_      [3]uint32
			args   [6]uint64
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&request))); errno != 0 {
			continue // a signal came, to this thread or the caller's
		}
		response := struct {
			id    uint64
			_     int64
			errno int32
			flags uint32
		}{id: request.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		in.mu.Lock()
		if in.hook != nil {
			if errno := in.hook(call{uintptr(request.number), request.args}); errno != 0 {
				response.errno, response.flags = -int32(errno), 0
			}
		}
		in.mu.Unlock()
		for errno := unix.EINTR; errno == unix.EINTR; {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&response)))
		}
	}
}
