package serve

import (
	"context"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

// progressInterval is how often an import reports, and so finds out if its client has gone.
const progressInterval = 100 * time.Millisecond

type importArgs struct {
	Name    string         `json:"name"`
	Paths   []string       `json:"paths"`
	Options ingest.Options `json:"options"`
}

func importFiles(c *conn, s *servedStore, args importArgs) (any, error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	var reported time.Time
	args.Options.Progress = func(done, total int64) {
		if time.Since(reported) < progressInterval && done != total {
			return
		}
		reported = time.Now()
		if c.sendPart([2]int64{done, total}, nil) != nil || c.hasGone() {
			cancel()
		}
	}
	return ingest.Import(ctx, s.Store, args.Name, args.Paths, &args.Options)
}

// A datasetWriter can be reached from any connection.
type datasetWriter struct {
	mu sync.Mutex
	*store.DatasetWriter
}

type createArgs struct {
	Name      string       `json:"name"`
	Append    bool         `json:"append"`
	Schema    store.Schema `json:"schema"`
	ChunkSize int          `json:"chunk_size"`
}

func createDataset(c *conn, s *servedStore, args createArgs) (_ any, err error) {
	w := new(datasetWriter)
	if args.Append {
		w.DatasetWriter, err = s.AppendDataset(args.Name)
	} else {
		w.DatasetWriter, err = s.CreateDataset(args.Name, &store.DatasetOptions{ChunkSize: args.ChunkSize, Schema: args.Schema})
	}
	if err != nil {
		return nil, err
	}
	return c.handles.add(w), nil
}

func appendSequences(c *conn, w *datasetWriter, _ none) (any, error) {
	r, data, err := readData(c.body)
	if err != nil {
		return nil, err
	}
	keys, hasKeys := column[*array.LargeString](r, "key")
	labels, hasLabels := column[*array.LargeString](r, "label")
	samples, hasSamples := column[*array.Int64](r, "samples")
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range int(r.NumRows()) {
		seq := store.Sequence{Data: data.Value(i)}
		if hasKeys {
			seq.Key = keys.Value(i)
		}
		if hasLabels {
			seq.Label = labels.Value(i)
		}
		if hasSamples {
			seq.Samples = int(samples.Value(i))
		}
		if err := w.Append(seq); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func commitDataset(_ *conn, w *datasetWriter, _ none) (any, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return nil, w.Commit()
}

func abortDataset(_ *conn, w *datasetWriter, _ none) (any, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return nil, w.Abort()
}
