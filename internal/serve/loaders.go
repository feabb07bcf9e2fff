package serve

import (
	"encoding/json"
	"maps"
	"strconv"
	"sync"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

type servedLoader struct {
	*store.Loader
	source store.Source

	mu    sync.Mutex
	notes map[string]map[string]json.RawMessage // see note
}

type loaderArgs struct {
	Name   string       `json:"name"`
	Source handle       `json:"source"`
	Spec   sampler.Spec `json:"spec"`
	// Tables has the number of rows that some links of the spec's chain lack. Each is the input named by its link's number.
	Tables  map[int]int `json:"tables"`
	Rank    int         `json:"rank"`
	World   int         `json:"world"`
	Restart bool        `json:"restart"`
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
		&store.LoaderOptions{Rank: args.Rank, World: args.World, Restart: args.Restart})
	if err != nil {
		return nil, err
	}
	if args.Name != "" {
		s.loaders[args.Name] = l
	}
	return map[string]any{
		"handle": c.handles.add(&servedLoader{Loader: l, source: source, notes: map[string]map[string]json.RawMessage{}}), "state": l.State(), "steps_per_epoch": l.StepsPerEpoch(),
		"batch": fixedBatch(l.Spec()),
	}, nil
}

// fixedBatch returns the size of a full batch, or 0 if that varies.
func fixedBatch(spec sampler.Spec) int {
	if spec.MaxSamples > 0 {
		return 0
	}
	orders := spec.Orders()
	if pk, ok := orders[len(orders)-1].(sampler.PK); ok {
		return pk.P * pk.K
	}
	return spec.Batch
}

func withTables(c *conn, order sampler.Order, tables map[int]int) (_ sampler.Order, err error) {
	chain, isChain := order.(sampler.Chain)
	if !isChain {
		chain = sampler.Chain{order}
	}
	for i, count := range tables {
		if uint(i) >= uint(len(chain)) {
			return nil, errs.Invalidf("the order has no link %d", i)
		}
		switch link := chain[i].(type) {
		case sampler.List:
			link.Rows, err = pullList[int64, int](c, strconv.Itoa(i), count)
			chain[i] = link
		case sampler.Weighted:
			link.Rows, err = pullList[float64, float64](c, strconv.Itoa(i), count)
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
	stream, err := sampler.New(l.Spec(), l.source)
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
	Topic  string          `json:"topic"`
	Writer string          `json:"writer"`
	Value  json.RawMessage `json:"value"`
}

// note keeps a writer's value if one is given, and returns all on the topic. With it
// worker processes leave word for those that take their place next epoch.
func note(_ *conn, l *servedLoader, args noteArgs) (any, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if args.Value != nil {
		if l.notes[args.Topic] == nil {
			l.notes[args.Topic] = map[string]json.RawMessage{}
		}
		l.notes[args.Topic][args.Writer] = args.Value
	}
	return maps.Clone(l.notes[args.Topic]), nil
}
