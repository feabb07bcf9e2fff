// Package blob stores the blobs of a checkpoint, such as its model, in pieces that checkpoints share.
package blob

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/pool"
)

// A blob is cut at fixed offsets, so the pieces that did not change are shared between checkpoints.
const pieceSize = 1 << 20

// A Blob is an entry in a checkpoint's list of blobs.
type Blob struct {
	Name   string      `msgpack:"name"`
	Size   int         `msgpack:"size"`
	Pieces blocks.Refs `msgpack:"pieces"`
}

// PutAll stages blobs, and returns the manifest that lists them by name, or zero for none.
func PutAll(stage *blocks.Stage, readers map[string]io.Reader) (blocks.Ref, error) {
	if len(readers) == 0 {
		return blocks.Ref{}, nil
	}
	var list []Blob
	for _, name := range slices.Sorted(maps.Keys(readers)) {
		if err := state.CheckName(name); err != nil {
			return blocks.Ref{}, err
		}
		blob := Blob{Name: name}
		if errs.IsNil(readers[name]) {
			return blocks.Ref{}, errs.Invalidf("the reader of blob %q is nil", name)
		}
		if err := blob.put(stage, readers[name]); err != nil {
			return blocks.Ref{}, fmt.Errorf("blob %q: %w", name, err)
		}
		if blob.Size == 0 {
			return blocks.Ref{}, errs.Invalidf("blob %q is empty; was its reader already read?", name)
		}
		list = append(list, blob)
	}
	return stage.PutManifest(list)
}

func (b *Blob) put(stage *blocks.Stage, r io.Reader) error {
	for {
		loan := blocks.Buffer(blocks.Fill(pieceSize))
		size, ended, err := fill(r, loan.Data()[ondisk.HeaderSize:])
		if err != nil || size == 0 {
			loan.Release()
			return err
		}
		ref, err := putPiece(stage, loan, size)
		if err != nil {
			return err
		}
		b.Size += size
		b.Pieces = append(b.Pieces, ref)
		if ended {
			return nil
		}
	}
}

// fill is not io.ReadFull, which would take a reader's own io.ErrUnexpectedEOF for a clean end.
func fill(r io.Reader, buf []byte) (size int, ended bool, err error) {
	for n := 0; size < len(buf) && err == nil; size += n {
		n, err = r.Read(buf[size:])
	}
	if err == io.EOF { // a wrapped one is a failure
		return size, true, nil
	}
	return size, false, err
}

// putPiece stages the size bytes that follow a header in loan, which it takes over.
func putPiece(stage *blocks.Stage, loan pool.Buffer[byte], size int) (blocks.Ref, error) {
	piece := loan.Data()[:ondisk.HeaderSize+size]
	ondisk.Seal(ondisk.KindBlob, piece)
	if len(piece) > len(loan.Data())/2 {
		return stage.PutLoan(piece, loan)
	}
	defer loan.Release() // a short piece is copied, so as not to keep a long buffer
	return stage.Put(slices.Clone(piece))
}

// Stats describe a blob.
type Stats struct {
	Size int    `json:"size"`
	Hash string `json:"hash"` // equal for equal contents
}

// Stats describes the blob without reading it.
func (b Blob) Stats() Stats {
	var hashes []byte
	for _, piece := range b.Pieces {
		hashes = append(hashes, piece.Hash[:]...)
	}
	return Stats{b.Size, ondisk.Hash(xxh3.Hash128(hashes).Bytes()).String()}
}

// Open returns a reader of a blob in a list, whose manifest something holds during the call.
func Open(file *blocks.File, manifest blocks.Ref, list []Blob, name string) (io.Reader, error) {
	i, found := slices.BinarySearchFunc(list, name, func(b Blob, name string) int { return cmp.Compare(b.Name, name) })
	if found {
		return &reader{Blob: list[i], pin: blocks.NewPin(file, manifest)}, nil
	}
	names := make([]string, len(list))
	for i, b := range list {
		names[i] = b.Name
	}
	return nil, errs.NotFoundf("it has no blob %q; it has %s", name, errs.FirstFew(names))
}

type reader struct {
	Blob   // with the pieces not yet read
	pin    *blocks.Pin
	block  []byte
	unread []byte
}

func (r *reader) Read(p []byte) (n int, err error) {
	if len(r.unread) == 0 {
		if len(r.Pieces) == 0 {
			return 0, io.EOF
		}
		if r.block, err = r.pin.File.Read(r.block, r.Pieces[0]); err != nil {
			return 0, fmt.Errorf("blob %q: %w", r.Name, err)
		}
		r.unread, r.Pieces = r.block[ondisk.HeaderSize:], r.Pieces[1:]
		if len(r.Pieces) == 0 {
			r.pin.Release()
		}
		runtime.KeepAlive(r.pin)
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
