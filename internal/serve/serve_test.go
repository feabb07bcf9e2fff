//go:build unix

package serve

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/samplestore/samplestore/internal/serve/wire"
	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/internal/storetest/offline"
	"github.com/samplestore/samplestore/store"
)

// The Python package's tests drive every operation. These check the protocol without Python.

func TestMain(m *testing.M) { offline.Main(m) }

const slotSize = 1 << 20

type object = map[string]any

type client struct {
	t       *testing.T
	socket  *net.UnixConn
	slots   *os.File
	refusal *wire.Failure
}

// start runs a server, and returns a function that connects to it with shared memory of some size.
func start(t *testing.T) func(size int64) *client {
	lifeline, letGo := io.Pipe()
	greeting, greet := io.Pipe()
	ended := make(chan error)
	go func() { ended <- Serve(t.Context(), lifeline, greet) }()
	var hello struct{ Socket string }
	require.NoError(t, json.NewDecoder(greeting).Decode(&hello))
	t.Cleanup(func() {
		letGo.Close()
		require.NoError(t, <-ended)
		require.NoDirExists(t, filepath.Dir(hello.Socket))
	})
	return func(size int64) *client {
		slots, err := os.Create(filepath.Join(t.TempDir(), "slots"))
		require.NoError(t, err)
		require.NoError(t, slots.Truncate(size))
		socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: hello.Socket})
		require.NoError(t, err)
		t.Cleanup(func() { socket.Close(); slots.Close() })
		_, _, err = socket.WriteMsgUnix([]byte{0}, unix.UnixRights(int(slots.Fd())), nil)
		require.NoError(t, err)
		c := &client{t: t, socket: socket, slots: slots}
		welcome, _ := c.exchange(nil)
		c.refusal = welcome.Error
		return c
	}
}

func frame(head string, dataSize int) []byte {
	out := binary.LittleEndian.AppendUint32(nil, uint32(len(head)))
	out = binary.LittleEndian.AppendUint64(append(out, 0, 1, 2, 3), uint64(dataSize))
	return append(binary.LittleEndian.AppendUint64(out, 0), head...)
}

// call returns the last reply, and the data of the parts before it.
func (c *client) call(op string, on any, args object, data []byte) (last wire.Reply, parts [][]byte) {
	head, err := json.Marshal(object{"op": op, "on": on, "args": args})
	require.NoError(c.t, err)
	_, err = c.slots.WriteAt(data, wire.RequestSlot*slotSize)
	require.NoError(c.t, err)
	return c.exchange(frame(string(head), len(data)))
}

func (c *client) exchange(out []byte) (last wire.Reply, parts [][]byte) {
	for {
		if out != nil {
			_, err := c.socket.Write(out)
			require.NoError(c.t, err)
		}
		var prefix struct {
			Head, Slot   int32
			Data, Record int64
		}
		require.NoError(c.t, binary.Read(c.socket, binary.LittleEndian, &prefix))
		head := make([]byte, prefix.Head)
		_, err := io.ReadFull(c.socket, head)
		require.NoError(c.t, err)
		last = wire.Reply{}
		require.NoError(c.t, json.Unmarshal(head, &last))
		if last.Part == nil {
			return last, parts
		}
		parts = append(parts, make([]byte, prefix.Data))
		_, err = c.slots.ReadAt(parts[len(parts)-1], int64(prefix.Slot)*slotSize)
		require.NoError(c.t, err)
		out = []byte{byte(prefix.Slot)}
	}
}

func (c *client) ok(op string, on any, args object, body []byte) any {
	r, _ := c.call(op, on, args, body)
	require.Nil(c.t, r.Error)
	if about, ok := r.Result.(object); ok {
		return about["handle"]
	}
	return r.Result
}

func TestAStreamMovesNoPosition(t *testing.T) {
	const rows = 10000
	c, path := start(t)(wire.SlotCount*slotSize), filepath.Join(t.TempDir(), "run.db")
	storetest.VerifyAtEnd(t, path)
	var want []byte
	for i := range rows {
		want = fmt.Appendf(want, "%04d", i)
	}

	st := c.ok("open", 0, object{"path": path}, nil)
	w := c.ok("create_dataset", st, object{"name": "d"}, nil)
	c.ok("append", w, object{"count": rows, "width": 4}, want)
	c.ok("commit", w, nil, nil)
	spec := object{"order": object{"sequential": object{}}, "batch": 3, "epochs": 1}
	l := c.ok("loader", st, object{"name": "main", "source": c.ok("dataset", st, object{"name": "d"}, nil), "spec": spec}, nil)
	last, parts := c.call("batches", l, nil, nil)
	require.Nil(t, last.Error)
	require.Greater(t, len(parts), wire.SlotCount)
	require.Equal(t, want, bytes.Join(parts, nil))

	c.ok("checkpoint", st, nil, nil)
	c.ok("close", st, object{"positions": object{"main": object{"step": 2, "offset": 6}}}, nil)
	reopened, err := store.Open(path, nil)
	require.NoError(t, err)
	defer reopened.Close()
	state, err := reopened.LoaderState("main")
	require.NoError(t, err)
	require.Equal(t, 2, state.Position.Step)
	saved, err := reopened.Checkpoints()[0].Loaders()
	require.NoError(t, err)
	require.Zero(t, saved["main"].Position)
}

func TestABadRequestLeavesTheConnectionUsable(t *testing.T) {
	c := start(t)(wire.SlotCount * slotSize)
	st := c.ok("open", 0, object{"path": filepath.Join(t.TempDir(), "run.db")}, nil)
	w := c.ok("create_dataset", st, object{"name": "d"}, nil)
	for _, bad := range []struct {
		op   string
		on   any
		args object
		kind string
	}{
		{"dance", st, nil, "invalid"},
		{"dataset", st, object{"name": 5}, "invalid"},
		{"dataset", st, object{"name": "missing"}, "not_found"},
		{"dataset", 99, nil, "closed"},
		{"append", w, nil, "invalid"},
	} {
		r, _ := c.call(bad.op, bad.on, bad.args, []byte("stray"))
		require.Equal(t, bad.kind, r.Error.Kind, "%v: %v", bad, r.Error)
	}
	c.ok("close", st, nil, nil)
}

func TestSharedMemoryWithoutWholeSlotsIsRefused(t *testing.T) {
	c := start(t)(4096)
	require.Contains(t, c.refusal.Message, "whole slots")
	_, err := c.socket.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}
