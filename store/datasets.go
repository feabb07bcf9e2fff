package store

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/samplestore/samplestore/internal/dataset"
)

// A Dataset reads the sequences that were committed when it was opened. It needs no closing.
type Dataset = dataset.Dataset

// DatasetStats are a dataset's totals.
type DatasetStats = dataset.Stats

// A Location says where in a dataset a sequence is.
type Location = dataset.Location

// A ClassGuard keeps a program from using two ids for one label of related datasets, which those of
// different stores may have, and those that release 0.1.0 wrote. The zero value is ready for any goroutine.
type ClassGuard = dataset.ClassGuard

// A ClassTicket stands for a source's class ids, and does not keep the source open.
type ClassTicket = dataset.ClassTicket

// A DuplicateKeyError names a key that two rows would share. It is ErrExists.
type DuplicateKeyError = dataset.DuplicateKeyError

// ClassesAttr is the attribute in which a schema from Dataset.SchemaWithClasses holds the class ids.
const ClassesAttr = dataset.ClassesAttr

// Limits on one sequence, in bytes.
const (
	MaxKeySize   = dataset.MaxKeySize
	MaxLabelSize = dataset.MaxLabelSize
	MaxDataSize  = dataset.MaxDataSize
)

// DatasetOptions describe a new dataset.
type DatasetOptions = dataset.Options

// A DatasetWriter adds sequences to a dataset, all of them or none, in bounded memory.
// It is for one goroutine, and must end with Commit or Abort.
type DatasetWriter = dataset.Writer

// A Source is what a loader reads: a *Dataset, a *Subset or a *Mixture.
type Source = dataset.Source

// A Part is one source of a Mixture. Weights need not sum to anything, and 0 is never drawn.
type Part = dataset.Part

// A Mixture interleaves sources by weight, each running through epochs of its own; sampler.Mixture
// states the guarantees. The sources may be in different stores. Batch.Part tells them apart.
type Mixture = dataset.Mixture

// A Subset is some of a dataset's rows, in their order. Filters, ReadRows and Batch.Row speak
// of the dataset's rows, while a sampler and ReadIndexes count the subset's from 0. It is safe for concurrent use.
type Subset = dataset.Subset

// A Filter chooses rows of a dataset, for Subset.
type Filter = dataset.Filter

// Dataset opens a dataset. It reads no record and no index.
func (s *Store) Dataset(name string) (*Dataset, error) { return s.datasets.Open(name) }

// CreateDataset starts a new dataset, which appears when the writer commits. A name in use is ErrExists.
func (s *Store) CreateDataset(name string, options *DatasetOptions) (*DatasetWriter, error) {
	return s.datasets.Create(name, options)
}

// AppendDataset starts adding to a dataset. Handles that are already open keep the rows that they had.
func (s *Store) AppendDataset(name string) (*DatasetWriter, error) { return s.datasets.Append(name) }

// Relink tells a dataset in place where its files have moved. A path is a folder that holds
// them, or one of the files, which must keep its name unless it is the dataset's only one.
// Every record is then read and checked, and nothing changes unless all are right.
// Saved positions stay valid, and handles that are already open keep their files.
func (s *Store) Relink(ctx context.Context, name string, paths ...string) error {
	return s.datasets.Relink(ctx, name, paths...)
}

// Mix returns the mixture of parts. They share batches, so all must have one element type and shape, or none.
func Mix(parts ...Part) (*Mixture, error) {
	return dataset.Mix(parts...)
}

// ByRange keeps the rows from to to-1.
func ByRange(from, to int) Filter {
	return dataset.ByRange(from, to)
}

// ByRows keeps these rows, each once. For a list with an order of its own, see sampler.List.
func ByRows(rows ...int) Filter {
	return dataset.ByRows(rows...)
}

// ByBitmap keeps the rows of a bitmap.
func ByBitmap(rows *roaring.Bitmap) Filter {
	return dataset.ByBitmap(rows)
}

// ByLabel keeps the rows that have one of these labels. A label that the dataset lacks is an error.
func ByLabel(labels ...string) Filter {
	return dataset.ByLabel(labels...)
}
