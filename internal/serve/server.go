package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/serve/wire"
	"github.com/samplestore/samplestore/store"
)

// protocol changes whenever the Python package must change with the server.
const protocol = 4

// Serve writes a line of JSON with its address to greeting, and serves until lifeline ends. Stores that are
// then still open belong to a client that died, so it leaves them unsaved, and the caller should exit.
func Serve(ctx context.Context, lifeline io.Reader, greeting io.Writer) error {
	l, err := wire.Listen()
	if err != nil {
		return err
	}
	defer l.Close()
	if err := json.NewEncoder(greeting).Encode(map[string]any{"protocol": protocol, "socket": l.Path}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		shared := &handles{objects: map[handle]any{}}
		for socket := l.Accept(); socket != nil; socket = l.Accept() {
			go wire.Admit(socket, func(link *wire.Conn) {
				c := &conn{Conn: link, ctx: ctx, handles: shared}
				c.serve()
			})
		}
	}()
	_, err = io.Copy(io.Discard, lifeline)
	return err
}

// A conn carries out the calls of one connection.
type conn struct {
	*wire.Conn
	ctx     context.Context
	handles *handles
	body    wire.Body                // of the request in hand, and valid until an input is pulled
	readers [wire.PartsAhead]batcher // all but the first are only for streams
}

func (c *conn) serve() {
	for {
		r, err := c.Receive()
		if err != nil {
			break
		}
		c.body = r.Body
		if err := c.carryOut(r); err != nil {
			c.Fail(failureOf(err))
		}
		c.body = wire.Body{}
	}
	for i := range c.readers {
		c.readers[i].batch.Release()
	}
}

func (c *conn) carryOut(r wire.Request) error {
	for _, id := range r.Release {
		c.handles.release(handle(id))
	}
	operate, ok := operations[r.Op]
	if !ok {
		return errs.Invalidf("there is no operation %q", r.Op)
	}
	result, err := operate(c, r)
	if err != nil {
		return err
	}
	if full, ok := result.(withBody); ok {
		return c.Answer(full.result, full.body)
	}
	return c.Answer(result, wire.Body{})
}

// A handle names an object that the server holds for its clients. None is used twice.
type handle int

type handles struct {
	mu      sync.Mutex
	last    handle
	objects map[handle]any
	// classes is shared like the objects, so that it sees the ids that worker processes use.
	classes store.ClassGuard
}

func (h *handles) add(object any) handle {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last++
	h.objects[h.last] = object
	return h.last
}

// release forgets an object, and aborts it if it is a writer.
func (h *handles) release(id handle) {
	h.mu.Lock()
	object := h.objects[id]
	delete(h.objects, id)
	h.mu.Unlock()
	if w, ok := object.(*datasetWriter); ok {
		_, _ = abortDataset(nil, w, none{})
	}
}

func lookUp[T any](h *handles, id handle) (T, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	object, ok := h.objects[id].(T)
	if !ok {
		return object, errReleased
	}
	return object, nil
}

// An operation carries out a request.
type operation func(c *conn, r wire.Request) (any, error)

// none is the arguments of an operation that has none.
type none struct{}

// global makes an operation of a function of its arguments.
func global[A any](f func(*conn, A) (any, error)) operation {
	return func(c *conn, r wire.Request) (any, error) {
		var args A
		if err := json.Unmarshal(r.Args, &args); err != nil {
			if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
				err = fmt.Errorf("%s cannot be the %s", wrong.Value, wrong.Field)
			}
			return nil, errs.Invalidf("%v", err)
		}
		return f(c, args)
	}
}

// method makes an operation of a function of the request's object and arguments.
func method[T, A any](f func(*conn, T, A) (any, error)) operation {
	return func(c *conn, r wire.Request) (any, error) {
		object, err := lookUp[T](c.handles, handle(r.On))
		if err != nil {
			return nil, err
		}
		return global(func(c *conn, args A) (any, error) { return f(c, object, args) })(c, r)
	}
}

var operations = map[string]operation{
	"open":     global(openStore),
	"close":    method(closeStore),
	"flush":    method(flush),
	"list":     method(list),
	"contains": method(contains),
	"remove":   method(remove),

	"abort_store":  method(abortStore),
	"keep":         method(keep),
	"resume_ahead": method(resumeAhead),

	"push":   method(push),
	"pull":   global(pull),
	"backup": method(backup),
	"verify": global(verify),

	"checkpoint":        method(checkpoint),
	"checkpoints":       method(checkpoints),
	"remove_checkpoint": method(removeCheckpoint),
	"resume":            method(resume),
	"outcome":           method(outcome),
	"set_positions":     method(setPositions),
	"rollback":          method(rollback),
	"blobs":             method(blobs),
	"blob":              method(blob),

	"import":         method(importFiles),
	"create_dataset": method(createDataset),
	"append":         method(appendSequences),
	"commit":         method(commitDataset),
	"abort":          method(abortDataset),

	"dataset":      method(openDataset),
	"subset":       method(subset),
	"split":        method(split),
	"mix":          global(mix),
	"get":          method(get),
	"at":           method(at),
	"read_keys":    method(readKeys),
	"read_rows":    method(readRows),
	"read_indexes": method(readIndexes),

	"classes":       method(classes),
	"use_class_ids": global(useClassIDs),

	"loader":      method(openLoader),
	"batches":     method(streamBatches),
	"seek":        method(seek),
	"set_state":   method(setState),
	"epoch_start": method(epochStart),
	"note":        method(note),

	"reservoir":       method(openReservoir),
	"reservoir_stats": method(reservoirStats),
	"add":             method(addSamples),
	"read_random":     method(readRandom),
	"read_slots":      method(readSlots),
	"merge":           method(merge),
	"resize":          method(resize),

	"write_array":  method(writeArray),
	"array":        method(openArray),
	"read_array":   method(readArray),
	"gather_array": method(gatherArray),
}

// withBody is a result that has a body.
type withBody struct {
	result any
	body   wire.Body
}
