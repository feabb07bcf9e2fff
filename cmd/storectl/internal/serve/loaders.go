package serve

import (
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// A part of a stream has about partSize bytes. It ends sooner at partBatches batches, which
// bounds what holding one batch keeps alive, or after partDelay, so that a slow disk holds none back.
const (
	partSize    = 1 << 20
	partBatches = 64
	partDelay   = 5 * time.Millisecond
)

type servedLoader struct {
	*store.Loader
	notes sync.Map // see note
}

type loaderArgs struct {
	Name   string       `json:"name"`
	Source handle       `json:"source"`
	Spec   sampler.Spec `json:"spec"`
	// Tables lists the links of the spec's chain that lack their rows. Each is the input named by its number.
	Tables   []int `json:"tables"`
	Rank     int   `json:"rank"`
	World    int   `json:"world"`
	Prefetch int   `json:"prefetch"`
	Restart  bool  `json:"restart"`
}

func openLoader(c *conn, s *servedStore, args loaderArgs) (any, error) {
	source, err := lookUp[store.Source](c.handles, args.Source)
	if err != nil {
		return nil, err
	}
	if args.Spec.Order, err = withTables(c, args.Spec.Order, args.Tables); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l, err := s.Loader(args.Name, source, args.Spec,
		&store.LoaderOptions{Rank: args.Rank, World: args.World, Prefetch: args.Prefetch, Restart: args.Restart})
	if err != nil {
		return nil, err
	}
	if args.Name != "" {
		s.loaders[args.Name] = l
	}
	return map[string]any{
		"handle": c.handles.add(&servedLoader{Loader: l}), "state": l.State(), "steps_per_epoch": l.StepsPerEpoch(),
	}, nil
}

func withTables(c *conn, order sampler.Order, tables []int) (_ sampler.Order, err error) {
	chain, isChain := order.(sampler.Chain)
	if !isChain {
		chain = sampler.Chain{order}
	}
	for _, i := range tables {
		if uint(i) >= uint(len(chain)) {
			return nil, invalidf("the order has no link %d", i)
		}
		switch link := chain[i].(type) {
		case sampler.List:
			link.Rows, err = pullRows(c, strconv.Itoa(i))
			chain[i] = link
		case sampler.Weighted:
			err = pullNumbers(c, strconv.Itoa(i), func(weights []float64) error {
				link.Rows = append(link.Rows, weights...)
				return nil
			})
			chain[i] = link
		}
		if err != nil {
			return nil, err
		}
	}
	if len(chain) == 1 {
		return chain[0], nil
	}
	return chain, nil
}

// A step describes one batch of a part: its length, step, epoch, padding
// and total, and the epoch and offset of the position after it.
type step [7]int

// batches streams batches, several to a part. The first goes alone, so that training starts at once.
func batches(c *conn, l *servedLoader, args store.PeekOptions) (any, error) {
	schema, encoder := schemaOf(l.Source()), &c.batches
	var steps []step
	var due time.Time
	send := func() error {
		if len(steps) == 0 {
			return nil
		}
		err := c.sendPart(steps, encoder.write)
		encoder.reset(schema)
		steps, due = steps[:0], time.Now().Add(partDelay)
		return err
	}
	encoder.reset(schema)
	limit := 1
	for b, err := range l.Peek(c.ctx, args) {
		if err != nil {
			_ = send() // the batches before a damaged one are good
			return nil, err
		}
		steps = append(steps, step{b.Len(), b.Step, b.Epoch, b.Padding, b.Total, b.Next.Epoch, b.Next.Offset})
		full := len(steps) == limit || encoder.size()+2*len(b.Bytes()) > partSize || time.Now().After(due)
		if encoder.add(b, full); full {
			if err := send(); err != nil {
				return nil, err
			}
			limit = min(2*limit, partBatches)
		}
	}
	return nil, send()
}

type seekArgs struct {
	Step int `json:"step"`
}

func seek(_ *conn, l *servedLoader, args seekArgs) (any, error) {
	err := l.Seek(args.Step)
	return l.Position(), err
}

func setState(_ *conn, l *servedLoader, state store.LoaderState) (any, error) {
	return nil, l.SetState(state)
}

type epochArgs struct {
	From  sampler.Position `json:"from"`
	Epoch int              `json:"epoch"`
}

// epochStart returns the position at which an epoch starts, given an earlier one.
func epochStart(_ *conn, l *servedLoader, args epochArgs) (any, error) {
	if steps := l.StepsPerEpoch(); steps > 0 {
		return sampler.Position{Step: args.Epoch * steps, Epoch: args.Epoch}, nil
	}
	stream, err := sampler.New(l.Spec(), l.Source())
	if err != nil {
		return nil, err
	}
	var draw sampler.Draw
	at := args.From
	for ok := true; ok && at.Epoch < args.Epoch; {
		at, ok = stream.Next(&draw, at, sampler.Shard{})
	}
	return at, stream.Err()
}

type noteArgs struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

// note keeps a value if one is given, and returns the one kept. With it
// a worker process leaves word for the one that takes its place next epoch.
func note(_ *conn, l *servedLoader, args noteArgs) (any, error) {
	if args.Value != nil {
		l.notes.Store(args.Key, args.Value)
	}
	value, _ := l.notes.Load(args.Key)
	return value, nil
}
