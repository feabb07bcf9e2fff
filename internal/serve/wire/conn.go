package wire

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
)

// A Request starts a call, or carries a piece of input.
type Request struct {
	Op   string          `json:"op"`
	On   int             `json:"on"`
	Args json.RawMessage `json:"args"`
	// Release lists objects that the client has dropped since its last request.
	Release []int `json:"release"`
	// Failed, in place of a piece of input, says that the client cannot read it.
	Failed bool `json:"failed"`

	slots [PartsAhead]byte
	Body  Body
}

// A Reply is the head of a frame to the client.
type Reply struct {
	Result any      `json:"result,omitempty"`
	Error  *Failure `json:"error,omitempty"`
	Part   any      `json:"part,omitempty"`
	Need   string   `json:"need,omitempty"`
}

// A Conn serves one connection. Once its socket has failed, every later use of it does.
type Conn struct {
	socket io.WriteCloser
	in     *bufio.Reader
	memory sharedMemory

	mu   sync.Mutex // guards in and free during a call
	free []byte     // slots: one fewer for each that is being filled, and each part that is not yet answered
}

// Admit takes a client's shared memory, and tells it whether it can be served. If so it calls serve, and then hangs up.
func Admit(socket *net.UnixConn, serve func(*Conn)) {
	defer socket.Close()
	memory, unmap, err := receiveMemory(socket)
	if err != nil {
		refusal := Reply{Error: &Failure{Kind: "other", Message: err.Error()}}
		_ = writeFrame(socket, nil, refusal, 0, Body{}) // which can fail only with the socket
		return
	}
	defer unmap()
	c := &Conn{socket: socket, in: bufio.NewReader(socket), memory: memory}
	if c.Send(Reply{}, 0, Body{}) == nil {
		serve(c)
	}
}

// Receive waits for the next call. The request's body is valid until an input is pulled.
func (c *Conn) Receive() (Request, error) {
	r, err := readFrame(c.in, c.memory)
	c.free = append(c.free[:0], r.slots[:]...)
	return r, err
}

// Answer ends a call with its result, once the client has answered every part.
func (c *Conn) Answer(result any, b Body) error {
	if err := c.Settle(); err != nil {
		return err
	}
	return c.Send(Reply{Result: result}, c.free[0], b)
}

// Fail is Answer for a call that has failed.
func (c *Conn) Fail(f *Failure) {
	if c.Settle() == nil {
		_ = c.Send(Reply{Error: f}, 0, Body{}) // which can fail only with the socket
	}
}

// Slot returns the memory of a slot.
func (c *Conn) Slot(slot byte) []byte { return c.memory.slot(slot) }

// ReplyMemory is where the body of the result will go, if the call has no parts. What is made there is not copied.
func (c *Conn) ReplyMemory() []byte { return c.memory.slot(c.free[0]) }

// Send sends a reply, whose body goes in a slot.
func (c *Conn) Send(r Reply, slot byte, b Body) error {
	return writeFrame(c.socket, c.memory, r, slot, b)
}

// TakeSlot waits for a free slot, which the caller must send a part in, or put back.
func (c *Conn) TakeSlot() (byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.awaitSlots(1); err != nil {
		return 0, err
	}
	slot := c.free[0]
	c.free = slices.Delete(c.free, 0, 1)
	return slot, nil
}

// PutBack frees a slot that was taken and not sent.
func (c *Conn) PutBack(slot byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.free = append(c.free, slot)
}

// SendPart sends a part of the result, whose data fill returns. It is given a slot's memory to make that in.
func (c *Conn) SendPart(part any, fill func(memory []byte) ([]byte, error)) error {
	slot, err := c.TakeSlot()
	if err != nil {
		return err
	}
	data, err := fill(c.memory.slot(slot))
	if err != nil {
		c.PutBack(slot)
		return err
	}
	return c.Send(Reply{Part: part}, slot, Body{Data: data})
}

// Settle waits until the client has answered every part.
func (c *Conn) Settle() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.awaitSlots(PartsAhead)
}

func (c *Conn) awaitSlots(n int) error {
	for len(c.free) < n {
		slot, err := c.in.ReadByte()
		if err == nil && slot >= RequestSlot {
			err = errors.Join(errNoSlot, c.socket.Close())
		}
		if err != nil {
			return err
		}
		c.free = append(c.free, slot)
	}
	return nil
}

// Pull asks for the next piece of an input, which is empty at the end, and valid until the next pull.
func (c *Conn) Pull(name string) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.awaitSlots(PartsAhead)
	if err == nil {
		err = c.Send(Reply{Need: name}, 0, Body{})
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
	return r.Body.Data, nil
}

// An input reads a client's stream of plain bytes. It must be read to its end before another is.
type input struct {
	conn   *Conn
	name   string
	unread []byte
}

// Input returns a reader of the input with this name.
func (c *Conn) Input(name string) io.Reader { return &input{conn: c, name: name} }

func (in *input) Read(p []byte) (int, error) {
	if len(in.unread) == 0 {
		piece, err := in.conn.Pull(in.name)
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
