package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

//go:embed sample.jsonl
var sample []byte

func defaultStore(file string) string {
	name := filepath.Base(cmp.Or(file, "sample"))
	return strings.TrimSuffix(name, filepath.Ext(name)) + ".db"
}

// importOnce returns the dataset of a file, or of the sample for "". An import
// is all or nothing, so a dataset that exists is whole.
func importOnce(ctx context.Context, st *store.Store, name, file string) (*store.Dataset, error) {
	if ds, err := st.Dataset(name); !errors.Is(err, store.ErrNotFound) {
		return ds, err
	}
	if objects, err := st.List(); err != nil {
		return nil, err
	} else if len(objects) > 0 {
		return nil, fmt.Errorf("%s was started on other data: delete it, or name another with -store", st.Path())
	}
	options := &ingest.Options{Data: *textField, Label: *labelField, Stdin: bytes.NewReader(sample)}
	if _, err := ingest.Import(ctx, st, name, []string{cmp.Or(file, "-")}, options); err != nil {
		return nil, err
	}
	return st.Dataset(name)
}

// datasetName follows the contents, so that an edited file is never taken for the old one.
func datasetName(file string) (string, error) {
	var contents io.Reader = bytes.NewReader(sample)
	if file != "" {
		f, err := os.Open(file)
		if err != nil {
			return "", err
		}
		defer f.Close()
		contents = f
	}
	digest := sha256.New()
	_, err := io.Copy(digest, contents)
	return fmt.Sprintf("%s-%s-%.4x", *textField, *labelField, digest.Sum(nil)), err
}
