package serve

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

type request struct {
	Op   string          `json:"op"`
	On   handle          `json:"on"`
	Args json.RawMessage `json:"args"`
	// Release lists objects that the client has dropped since its last request.
	Release []handle `json:"release"`
	// Failed, in place of a piece of input, says that the client cannot read it.
	Failed bool `json:"failed"`

	slots [partsAhead]byte
	body  body
}

type reply struct {
	Result any      `json:"result,omitempty"`
	Error  *failure `json:"error,omitempty"`
	Part   any      `json:"part,omitempty"`
	Need   string   `json:"need,omitempty"`
}

// withBody is a result that has a body.
type withBody struct {
	result any
	body   body
}

// A conn serves one connection. Once its socket has failed, every later use of it does.
type conn struct {
	ctx     context.Context
	handles *handles
	socket  io.WriteCloser
	in      *bufio.Reader
	memory  sharedMemory
	body    body                // of the request in hand, and valid until an input is pulled
	readers [partsAhead]batcher // all but the first are only for streams

	mu   sync.Mutex // guards in and free during a call
	free []byte     // slots: one fewer for each that is being filled, and each part that is not yet answered
}

func (c *conn) serve() {
	for {
		r, err := readFrame(c.in, c.memory)
		if err != nil {
			break
		}
		c.body, c.free = r.body, append(c.free[:0], r.slots[:]...)
		c.answer(r)
		c.body = body{}
	}
	for i := range c.readers {
		c.readers[i].batch.Release()
	}
}

func (c *conn) answer(r request) {
	for _, id := range r.Release {
		c.handles.release(id)
	}
	operate, ok := operations[r.Op]
	if !ok {
		operate = func(*conn, request) (any, error) { return nil, invalidf("there is no operation %q", r.Op) }
	}
	result, err := operate(c, r)
	if c.settle() != nil {
		return
	}
	if err == nil {
		full, ok := result.(withBody)
		if !ok {
			full.result = result
		}
		err = c.send(reply{Result: full.result}, c.free[0], full.body)
	}
	if err != nil {
		_ = c.send(reply{Error: failureOf(err)}, 0, body{}) // which can fail only with the socket
	}
}

// replyMemory is where the body of the result will go, if the call has no parts. What is made there is not copied.
func (c *conn) replyMemory() []byte { return c.memory.slot(c.free[0]) }

func (c *conn) send(r reply, slot byte, b body) error {
	return writeFrame(c.socket, c.memory, r, slot, b)
}

// takeSlot waits for a free slot, which the caller must send a part in, or put back.
func (c *conn) takeSlot() (byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.awaitSlots(1); err != nil {
		return 0, err
	}
	slot := c.free[0]
	c.free = slices.Delete(c.free, 0, 1)
	return slot, nil
}

func (c *conn) putBack(slot byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.free = append(c.free, slot)
}

// sendPart sends a part of the result, whose data fill returns. It is given a slot's memory to make that in.
func (c *conn) sendPart(part any, fill func(memory []byte) ([]byte, error)) error {
	slot, err := c.takeSlot()
	if err != nil {
		return err
	}
	data, err := fill(c.memory.slot(slot))
	if err != nil {
		c.putBack(slot)
		return err
	}
	return c.send(reply{Part: part}, slot, body{data: data})
}

// settle waits until the client has answered every part.
func (c *conn) settle() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.awaitSlots(partsAhead)
}

func (c *conn) awaitSlots(n int) error {
	for len(c.free) < n {
		slot, err := c.in.ReadByte()
		if err == nil && slot >= requestSlot {
			err = errors.Join(errNoSlot, c.socket.Close())
		}
		if err != nil {
			return err
		}
		c.free = append(c.free, slot)
	}
	return nil
}

// pull asks for the next piece of an input, which is empty at the end, and valid until the next pull.
func (c *conn) pull(name string) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.awaitSlots(partsAhead)
	if err == nil {
		err = c.send(reply{Need: name}, 0, body{})
	}
	if err != nil {
		return nil, fmt.Errorf("the client has gone: %v", err) //nolint:errorlint // io.EOF must not pass for the input's end
	}
	r, err := readFrame(c.in, c.memory)
	if err != nil {
		c.socket.Close()
	}
	if err != nil || r.Failed {
		return nil, errors.New("the client stopped sending")
	}
	return r.body.data, nil
}

// An input reads a client's stream of plain bytes. It must be read to its end before another is.
type input struct {
	conn   *conn
	name   string
	unread []byte
}

func (in *input) Read(p []byte) (int, error) {
	if len(in.unread) == 0 {
		piece, err := in.conn.pull(in.name)
		if err != nil {
			return 0, err
		}
		if len(piece) == 0 {
			return 0, io.EOF
		}
		in.unread = piece
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}
