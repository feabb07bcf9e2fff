package serve

import (
	"bytes"
	"errors"
	"io"

	"github.com/samplestore/samplestore/store"
)

type checkpointResult struct {
	*store.Checkpoint
	Handle handle `json:"handle"`
	// Positions are those of the open loaders, after a resume or rollback.
	Positions positions `json:"positions,omitempty"`
}

func (c *conn) describeCheckpoint(cp *store.Checkpoint) checkpointResult {
	return checkpointResult{Checkpoint: cp, Handle: c.handles.add(cp)}
}

type checkpointArgs struct {
	runArgs
	Step  int      `json:"step"`
	Name  string   `json:"name"`
	Blobs []string `json:"blobs"`
}

// checkpoint sends one part once it has taken the run state, and only then asks for the blobs.
func checkpoint(c *conn, s *servedStore, args checkpointArgs) (any, error) {
	if len(args.Blobs) > 0 {
		defer collectEagerly()()
	}
	told := make(chan struct{})
	blobs := map[string]io.Reader{}
	for _, name := range args.Blobs {
		blobs[name] = gated{told, c.Input("blob " + name)}
	}
	var pending *store.PendingCheckpoint
	_, err := s.withPositions(args.runArgs, func() (_ any, err error) {
		pending, err = s.BackgroundCheckpoint(store.CheckpointOptions{Step: args.Step, Name: args.Name, Blobs: blobs})
		return nil, err
	})
	if err != nil {
		return nil, err
	}
	gone := c.SendPart(true, func([]byte) ([]byte, error) { return nil, nil })
	close(told)
	cp, err := pending.Result()
	if err := errors.Join(err, gone); err != nil {
		return nil, err
	}
	return c.describeCheckpoint(cp), nil
}

// A gated reader waits until its gate is closed.
type gated struct {
	gate   <-chan struct{}
	reader io.Reader
}

func (g gated) Read(p []byte) (int, error) {
	<-g.gate
	return g.reader.Read(p)
}

func checkpoints(c *conn, s *servedStore, _ none) (any, error) {
	all := []checkpointResult{}
	for _, cp := range s.Checkpoints() {
		all = append(all, c.describeCheckpoint(cp))
	}
	return all, nil
}

// whichArgs name a checkpoint as storectl does: by id, by name or as "latest".
type whichArgs struct {
	runArgs
	Checkpoint string `json:"checkpoint"`
}

func removeCheckpoint(_ *conn, s *servedStore, args whichArgs) (any, error) {
	cp, err := s.FindCheckpoint(args.Checkpoint)
	if err != nil {
		return nil, err
	}
	return nil, s.RemoveCheckpoint(cp.ID)
}

func blobs(_ *conn, cp *store.Checkpoint, _ none) (any, error) { return cp.Blobs() }

func blob(c *conn, cp *store.Checkpoint, args nameArgs) (any, error) {
	r, err := cp.Blob(args.Name)
	for more := true; err == nil && more; {
		err = c.SendPart(true, func(memory []byte) ([]byte, error) {
			out := bytes.NewBuffer(memory[:0])
			n, err := io.Copy(out, io.LimitReader(r, partSize))
			more = n == partSize
			return out.Bytes(), err
		})
	}
	return nil, err
}
