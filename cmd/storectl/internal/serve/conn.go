package serve

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
)

const (
	slotCount = 8
	// partsAhead is how many slots the server has at a time. The others are the client's, to lend to batches.
	partsAhead = 3
	// slotSize is address space: only what is written takes memory. A larger body goes through the socket.
	slotSize = 64 << 20

	prefixSize  = 16
	maxHeadSize = 1 << 30
	maxBodySize = 2 << 30
)

type request struct {
	Op   string          `json:"op"`
	On   handle          `json:"on"`
	Args json.RawMessage `json:"args"`
	// Release lists objects that the client has dropped since its last request.
	Release []handle `json:"release"`
	// Failed, in place of a piece of input, says that the client cannot read it.
	Failed bool `json:"failed"`
}

type reply struct {
	Result any      `json:"result,omitempty"`
	Error  *failure `json:"error,omitempty"`
	Part   any      `json:"part,omitempty"`
	Need   string   `json:"need,omitempty"`
}

// A body writes itself to memory.
type body func(*bytes.Buffer) error

// withBody is a result that has a body.
type withBody struct {
	result any
	body   body
}

// A conn serves one connection.
type conn struct {
	ctx     context.Context
	handles *handles
	socket  io.ReadWriter
	slots   []byte
	body    []byte // of the request in hand
	batches batchEncoder

	pulling sync.Mutex
	free    []byte // slots, the next to fill first; one fewer for each part that the client has not answered
	broken  error  // once set, the connection is given up
}

func (c *conn) serve() {
	defer c.batches.release()
	for slot := range byte(partsAhead) {
		c.free = append(c.free, slot)
	}
	for c.broken == nil {
		r, body, err := readFrame(c.socket, c.body)
		if err != nil {
			return
		}
		c.body = body
		c.answer(r)
		if cap(c.body) > slotSize {
			c.body = nil
		}
	}
}

func (c *conn) answer(r request) {
	for _, id := range r.Release {
		c.handles.release(id)
	}
	var result any
	err := invalidf("there is no operation %q", r.Op)
	if operate, ok := operations[r.Op]; ok {
		result, err = operate(c, r)
	}
	c.awaitSlots(partsAhead)
	if err == nil {
		full, ok := result.(withBody)
		if !ok {
			full.result = result
		}
		err = c.send(reply{Result: full.result}, full.body)
	}
	if err != nil {
		_ = c.send(reply{Error: failureOf(err)}, nil) // which can fail only by breaking the connection
	}
}

// readFrame reads a client's frame. The body may reuse buf.
func readFrame(from io.Reader, buf []byte) (r request, body []byte, err error) {
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(from, prefix[:]); err != nil {
		return r, nil, err
	}
	headSize, bodySize := binary.LittleEndian.Uint32(prefix[:]), binary.LittleEndian.Uint64(prefix[8:])
	if headSize > maxHeadSize || bodySize > maxBodySize {
		return r, nil, fmt.Errorf("a frame claims %d and %d bytes", headSize, bodySize)
	}
	head, err := readBytes(from, buf, int(headSize))
	if err == nil {
		err = json.Unmarshal(head, &r)
	}
	if err == nil {
		body, err = readBytes(from, head, int(bodySize))
	}
	return r, body, err
}

// readBytes reads n bytes into buf or a larger one. Beyond a usual size it allocates only as they arrive.
func readBytes(from io.Reader, buf []byte, n int) ([]byte, error) {
	out := bytes.NewBuffer(buf[:0])
	out.Grow(min(n, 8<<20) + bytes.MinRead)
	_, err := io.CopyN(out, from, int64(n))
	return out.Bytes(), err
}

func (c *conn) send(r reply, content body) error {
	if c.broken != nil {
		return c.broken
	}
	head, err := json.Marshal(r)
	if err != nil {
		return err
	}
	slot, size, spilled := int(c.free[0]), 0, []byte(nil)
	if content != nil {
		out := bytes.NewBuffer(c.slots[slot*slotSize:][:0:slotSize])
		if err := content(out); err != nil {
			return err
		}
		if size = out.Len(); size > slotSize {
			spilled = out.Bytes()
		}
	}
	frame := binary.LittleEndian.AppendUint32(make([]byte, 0, prefixSize+len(head)), uint32(len(head)))
	frame = binary.LittleEndian.AppendUint32(frame, uint32(slot))
	frame = binary.LittleEndian.AppendUint64(frame, uint64(size))
	_, c.broken = (&net.Buffers{append(frame, head...), spilled}).WriteTo(c.socket)
	return c.broken
}

// sendPart sends a part of the result, once a slot is free.
func (c *conn) sendPart(part any, content body) error {
	c.awaitSlots(1)
	err := c.send(reply{Part: part}, content)
	if err == nil {
		c.free = c.free[1:]
	}
	return err
}

// awaitSlots reads the client's answers to parts, until n slots are free.
func (c *conn) awaitSlots(n int) {
	for len(c.free) < n && c.broken == nil {
		answers := make([]byte, partsAhead-len(c.free))
		count, err := c.socket.Read(answers)
		c.free, c.broken = append(c.free, answers[:count]...), err
		if slices.Max(answers) >= slotCount {
			c.broken = errors.New("there is no such slot")
		}
	}
}

// hasGone waits until the client has dealt with every part, which it has once it answers a
// question asked after them, and reports whether it abandoned the call instead.
func (c *conn) hasGone() bool {
	c.awaitSlots(partsAhead)
	_, err := c.pull("nothing", nil)
	return err != nil
}

// pull asks for the next piece of an input, which is empty at the end. It may reuse buf.
func (c *conn) pull(name string, buf []byte) ([]byte, error) {
	c.pulling.Lock()
	defer c.pulling.Unlock()
	if err := c.send(reply{Need: name}, nil); err != nil {
		return nil, fmt.Errorf("the client has gone: %v", err) //nolint:errorlint // io.EOF must not pass for the input's end
	}
	r, piece, err := readFrame(c.socket, buf)
	if c.broken = err; err != nil || r.Failed {
		return nil, errors.New("the client stopped sending")
	}
	return piece, nil
}

// An input reads a client's stream of plain bytes.
type input struct {
	conn          *conn
	name          string
	piece, unread []byte
}

func (in *input) Read(p []byte) (n int, err error) {
	if len(in.unread) == 0 {
		if in.piece, err = in.conn.pull(in.name, in.piece); err != nil {
			return 0, err
		}
		if in.unread = in.piece; len(in.piece) == 0 {
			in.piece = nil
			return 0, io.EOF
		}
	}
	n = copy(p, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}
