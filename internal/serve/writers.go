package serve

import (
	"sync"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

type importArgs struct {
	Name    string         `json:"name"`
	Paths   []string       `json:"paths"`
	Options ingest.Options `json:"options"`
}

func importFiles(c *conn, s *servedStore, args importArgs) (any, error) {
	ctx, progress, stop := c.watched()
	defer stop()
	args.Options.Progress = progress
	result, err := ingest.Import(ctx, s.Store, args.Name, args.Paths, &args.Options)
	for i, note := range result.Notes {
		result.Notes[i] = inPython(note)
	}
	return result, err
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
	Classes   []string     `json:"classes"`
}

func createDataset(c *conn, s *servedStore, args createArgs) (_ any, err error) {
	w := new(datasetWriter)
	if args.Append {
		w.DatasetWriter, err = s.AppendDataset(args.Name)
	} else {
		w.DatasetWriter, err = s.CreateDataset(args.Name, &store.DatasetOptions{ChunkSize: args.ChunkSize, Schema: args.Schema, Classes: args.Classes})
	}
	if err != nil {
		return nil, err
	}
	return c.handles.add(w), nil
}

func appendSequences(c *conn, w *datasetWriter, args layout) (any, error) {
	sequences, columns, err := sequencesOf(c.body, args)
	if err != nil {
		return nil, err
	}
	key, label, samples := columns.text("key"), columns.text("label"), columns.numbers("samples")
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, data := range sequences {
		seq := store.Sequence{Key: key(i), Data: data, Label: label(i)}
		if samples != nil {
			seq.Samples = int(samples[i])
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
