package dataset

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/pool"
)

// Limits on one sequence, in bytes.
const (
	MaxKeySize   = 32 << 10
	MaxLabelSize = 32 << 10
	MaxDataSize  = ondisk.MaxDataSize
)

const (
	defaultChunkSize = 32 << 20
	recordBlockSize  = 256 << 10
)

// Options describe a new dataset.
type Options struct {
	// ChunkSize bounds the bytes of a chunk, the unit of a window shuffle: 0 means 32 MiB.
	ChunkSize int
	Schema    codec.Schema
	// Classes has the label of each class id. Those that no row has are kept, and any other label is
	// ErrInvalid, in an append too. By default the dataset starts from the classes of a related one in
	// the store, such as "train" for "val", and other labels follow in order of first appearance.
	Classes []string
}

// A Writer adds sequences to a dataset, all of them or none, in bounded memory.
// It is for one goroutine, and must end with Commit or Abort.
type Writer struct {
	library *Library
	name    string
	stage   *blocks.Stage
	base    *Dataset // what is appended to, or nil
	m       Manifest
	err     error

	builder ondisk.Builder
	loan    pool.Buffer[byte]
	scratch []byte
	locator locatorWriter
	tensor  tensorLayout

	blockRows, blockStrides, blockSalts column.Writer[uint32]
	blockFingerprints                   column.Writer[uint64]

	chunker             index.Chunker
	chunks              column.Writer[int]
	sizes, sampleCounts column.Writer[uint32]
	labels              column.Writer[int32]
	keys                keyWriter
	classes             *classTable

	numbering   numbering
	allowed     map[string]int32 // nil unless the classes were given
	standsAlone bool             // it takes no ids from a related dataset
}

// Create starts a new dataset, which appears when the writer commits. A name in use is ErrExists.
func (l *Library) Create(name string, options *Options) (*Writer, error) {
	o := cmp.Or(options, &Options{})
	if o.ChunkSize < 0 {
		return nil, errs.Invalidf("chunk size %d is negative", o.ChunkSize)
	}
	n, err := o.numbering()
	if err != nil {
		return nil, errs.About(state.KindDataset, name, err)
	}
	stage, err := l.keeper.BeginObject(name)
	if err != nil {
		return nil, err
	}
	w := &Writer{library: l, name: name, stage: stage, classes: &classTable{ids: map[string]int32{}}}
	w.m.Schema, w.m.ChunkSize = o.Schema.Clone(), cmp.Or(o.ChunkSize, defaultChunkSize)
	w.number(n)
	if o.Schema.DType != "" {
		w.m.Schema.Format = cmp.Or(o.Schema.Format, tensorFormat)
	}
	return w.start()
}

// Append starts adding to a dataset. Handles that are already open keep the rows that they had.
func (l *Library) Append(name string) (*Writer, error) {
	if l.keeper.File.ReadOnly() {
		return nil, errs.ErrReadOnly
	}
	base, err := l.Open(name)
	if err != nil {
		return nil, err
	}
	w := &Writer{library: l, name: name, stage: l.keeper.File.Stage(), base: base, m: base.m}
	w.classes, w.err = l.classTableOf(base)
	if w.err == nil && base.isRenumbered() {
		var c classMap
		c, w.err = base.classMap()
		w.number(c.numbering)
	}
	return w.start()
}

func (w *Writer) start() (*Writer, error) {
	m := &w.m
	w.keys.w, w.scratch = w, make([]byte, 0, 64)
	w.chunker = index.Chunker{Limit: m.ChunkSize, Open: index.Chunk{Rows: m.LastChunk[0], Samples: m.LastChunk[1], Bytes: m.LastChunk[2]}}
	var err error
	w.tensor, err = tensorLayoutOf(m.Schema)
	err = cmp.Or(w.err, err,
		w.blockRows.Start(w.stage, ondisk.KindIndex, m.BlockRows),
		w.blockStrides.Start(w.stage, ondisk.KindIndex, m.BlockStrides),
		w.blockSalts.Start(w.stage, ondisk.KindIndex, m.BlockSalts),
		w.blockFingerprints.Start(w.stage, ondisk.KindIndex, m.BlockFingerprints),
		w.chunks.Start(w.stage, ondisk.KindIndex, m.Chunks),
		w.sizes.Start(w.stage, ondisk.KindIndex, m.Sizes),
		w.sampleCounts.Start(w.stage, ondisk.KindIndex, m.SampleCounts),
		w.labels.Start(w.stage, ondisk.KindIndex, m.Labels))
	if err != nil {
		_ = w.Abort()
		return nil, errs.About(state.KindDataset, w.name, err)
	}
	w.reopenLastBlock()
	return w, nil
}

// reopenLastBlock goes on filling the last block, so that many small appends leave the same
// blocks as one large one. A block that cannot be read stays as it is.
func (w *Writer) reopenLastBlock() {
	last := len(w.blockRows.Tail) - 1 // none if the last block's layout is in a finished page
	if last < 0 || int(w.m.Blocks[len(w.m.Blocks)-1].Size) >= blocks.Fill(recordBlockSize) {
		return
	}
	b := batch.Borrow()
	defer batch.Return(b)
	c := batch.Start(b, w.base.pin, nil, batch.Span(nil, w.m.Rows-int(w.blockRows.Tail[last]), w.m.Rows))
	if w.library.keeper.File.Guard(func() error { return w.base.gather(c) }) != nil {
		return
	}
	w.m.Blocks = slices.Clip(w.m.Blocks[:len(w.m.Blocks)-1])
	w.blockRows.DropLast()
	w.blockStrides.DropLast()
	w.blockSalts.DropLast()
	w.blockFingerprints.DropLast()
	w.startBlock(0)
	for i := range b.Len() {
		w.builder.Append(c.Gather.Meta(i), b.Data(i))
		if w.m.InPlace {
			w.locator.blockData += parseLocator(b.Data(i)).size
		}
	}
}

// startBlock starts a block of the usual size, or of need bytes if that is more.
func (w *Writer) startBlock(need int) {
	w.loan = blocks.Buffer(max(need, blocks.Fill(recordBlockSize)))
	w.builder.Reset(w.loan.Data())
}

// Len returns the number of rows so far, which is also the row of the next sequence.
func (w *Writer) Len() int { return w.m.Rows }

// Append adds a sequence, and keeps no reference to it. One that is ErrInvalid is left out,
// and the writer can go on. Duplicate keys are found by Commit.
func (w *Writer) Append(seq batch.Sequence) error { return w.append(&seq, nil) }

func (w *Writer) append(seq *batch.Sequence, extents []Extent) error {
	if w.err != nil {
		return w.err
	}
	if err := w.check(seq); err != nil {
		return errs.About(state.KindDataset, w.name, err)
	}
	row, samples, size := w.m.Rows, max(seq.Samples, 1), len(seq.Data)
	if seq.Key != "" && seq.Key[0] <= '9' && seq.Key == string(strconv.AppendInt(w.scratch[:0], int64(row), 10)) {
		seq.Key = ""
	}
	if err := w.keys.add(seq.Key, row); err != nil {
		return w.fail(err)
	}
	class := w.classes.idOf(seq.Label)
	w.scratch = ondisk.AppendEntry(w.scratch[:0], seq.Key, class, samples)
	stored, full := seq.Data, false
	if w.m.InPlace {
		stored, full = w.locator.next(len(w.m.Files)-1, w.scratch, seq.Data, extents)
	}
	if full || !w.builder.Fits(len(w.scratch), len(stored)) {
		if err := w.finishBlock(); err != nil {
			return w.fail(err)
		}
		w.startBlock(ondisk.BlockSize(len(w.scratch), len(stored)))
	}
	sum := w.builder.Append(w.scratch, stored)
	if w.m.InPlace {
		sum = w.locator.sum
	}
	w.m.Fingerprint = foldRow(w.m.Fingerprint, sum, uint32(size), hashLabel(seq.Label))

	if closed, ok := w.chunker.Add(samples, size); ok {
		w.chunks.Add(closed.Rows)
		w.chunks.Add(closed.Samples)
		w.chunks.Add(closed.Bytes)
	}
	w.sizes.Add(uint32(size))
	w.sampleCounts.Add(uint32(samples))
	w.labels.Add(int32(class))
	w.m.Rows++
	w.m.Samples += samples
	w.m.Bytes += size
	return nil
}

func (w *Writer) check(seq *batch.Sequence) error {
	switch row := w.m.Rows; {
	case len(seq.Data) > MaxDataSize:
		return errs.Invalidf("row %d has %d bytes of data, and the limit is %d", row, len(seq.Data), MaxDataSize)
	case len(seq.Key) > MaxKeySize:
		return errs.Invalidf("row %d has a key of %d bytes, and the limit is %d", row, len(seq.Key), MaxKeySize)
	case len(seq.Label) > MaxLabelSize:
		return errs.Invalidf("row %d has a label of %d bytes, and the limit is %d", row, len(seq.Label), MaxLabelSize)
	case seq.Key != "" && !utf8.ValidString(seq.Key):
		return errs.Invalidf("row %d has the key %.80q, which is not UTF-8", row, seq.Key)
	case seq.Label != "" && !utf8.ValidString(seq.Label):
		return errs.Invalidf("row %d has the label %.80q, which is not UTF-8", row, seq.Label)
	case !w.allows(seq.Label):
		return errs.Invalidf("row %d has the label %.80q, which is not among the given classes", row, seq.Label)
	case uint(seq.Samples) > math.MaxUint32:
		return errs.Invalidf("row %d has %d samples, outside 1 to %d", row, seq.Samples, math.MaxUint32)
	case row == index.MaxRows:
		return errs.Invalidf("a dataset holds at most %d rows", index.MaxRows)
	case w.tensor.value != 0:
		return w.fitTensor(seq)
	}
	return nil
}

func (w *Writer) finishBlock() error {
	if w.loan.Data() == nil {
		return nil
	}
	block := w.builder.Finish(ondisk.KindSequences)
	layout := ondisk.LayoutOf(block)
	w.blockRows.Add(layout.Count)
	w.blockStrides.Add(layout.Stride)
	w.blockSalts.Add(layout.Salt)
	w.blockFingerprints.Add(w.m.Fingerprint)
	ref, err := w.stage.PutLoan(block, w.loan)
	w.m.Blocks = append(w.m.Blocks, ref)
	w.loan = pool.Buffer[byte]{}
	return err
}

// keyOf reads back the key of any row, once all blocks are finished.
func (w *Writer) keyOf(row int) (string, error) {
	if err := w.stage.Flush(); err != nil {
		return "", err
	}
	d, err := openManifest(w.library.keeper.File, w.m)
	if err != nil {
		return "", err
	}
	d.name = w.name
	seq, err := d.At(row)
	return seq.Key, err
}

// Commit makes the sequences visible and durable, and ends the writer.
// If two rows have one key it returns a *DuplicateKeyError, and the store is unchanged.
func (w *Writer) Commit() error { return w.CommitContext(context.Background()) }

// CommitContext is Commit, but leaves the store unchanged if ctx ends before the indexes are finished.
func (w *Writer) CommitContext(ctx context.Context) error {
	if w.err != nil {
		return w.err
	}
	defer func() { _ = w.Abort() }()
	err := cmp.Or(w.finishManifest(), ctx.Err())
	if err == nil {
		err = w.commitManifest()
	}
	if err == nil && w.base != nil && w.m.Classes > classesPerPage {
		w.library.spareClasses.Store(w.classes)
	}
	return errs.About(state.KindDataset, w.name, err)
}

func (w *Writer) commitManifest() error {
	w.library.relating.Lock()
	defer w.library.relating.Unlock()
	if err := w.settleClasses(); err != nil {
		return err
	}
	var old blocks.Ref
	if w.base != nil {
		old = w.base.pin.Ref
	}
	return w.library.keeper.CommitObject(w.stage, state.KindDataset, w.name, &w.m, old)
}

func (w *Writer) finishManifest() (err error) {
	m := &w.m
	if err := cmp.Or(w.finishBlock(), w.classes.finish(w.stage, m)); err != nil {
		return err
	}
	m.BlockRows, m.BlockStrides, m.BlockSalts = w.blockRows.Finish(), w.blockStrides.Finish(), w.blockSalts.Finish()
	m.BlockFingerprints = w.blockFingerprints.Finish()
	open := w.chunker.Open
	m.Chunks, m.LastChunk = w.chunks.Finish(), [3]int{open.Rows, open.Samples, open.Bytes}
	m.Sizes, m.SampleCounts, m.Labels = w.sizes.Finish(), w.sampleCounts.Finish(), w.labels.Finish()
	m.Keys, err = w.keys.finish()
	return err
}

func (w *Writer) fail(err error) error {
	_ = w.Abort()
	w.err = errs.About(state.KindDataset, w.name, err)
	return w.err
}

// Abort drops the sequences and ends the writer. After Commit it does nothing, so it can be deferred.
func (w *Writer) Abort() error {
	w.stage.Release()
	_ = w.loan.Release()
	if w.base != nil {
		w.base.pin.Release()
	}
	w.err = errs.Errorf(errs.ErrClosed, "the writer of dataset %q has ended", w.name)
	w.keys, w.classes, w.loan = keyWriter{}, nil, pool.Buffer[byte]{}
	return nil
}
