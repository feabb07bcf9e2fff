package store

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

// A blob is cut at fixed offsets, so the pieces that did not change are shared between checkpoints.
const blobPieceSize = 1 << 20

type savedBlob struct {
	Name   string      `msgpack:"name"`
	Size   int         `msgpack:"size"`
	Pieces blocks.Refs `msgpack:"pieces"`
}

// putBlobs stages blobs, and returns the manifest that lists them by name, or zero for none.
func putBlobs(stage *blocks.Stage, readers map[string]io.Reader) (blocks.Ref, error) {
	if len(readers) == 0 {
		return blocks.Ref{}, nil
	}
	var list []savedBlob
	for _, name := range sortedKeys(readers) {
		if err := state.CheckName(name); err != nil {
			return blocks.Ref{}, err
		}
		blob := savedBlob{Name: name}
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

func (b *savedBlob) put(stage *blocks.Stage, r io.Reader) error {
	for ended := false; !ended; {
		loan := blocks.Buffer(blocks.Fill(blobPieceSize))
		// Not io.ReadFull: it would take a reader's own io.ErrUnexpectedEOF for a clean end.
		piece, size := loan.Data(), ondisk.HeaderSize
		var err error
		for n := 0; size < len(piece) && err == nil; size += n {
			n, err = r.Read(piece[size:])
		}
		if ended = err == io.EOF; err != nil && !ended || size == ondisk.HeaderSize { //nolint:errorlint // a wrapped EOF is a failure
			loan.Release()
			if ended {
				return nil
			}
			return err
		}
		var ref blocks.Ref
		if ondisk.Seal(ondisk.KindBlob, piece[:size]); size > len(piece)/2 {
			ref, err = stage.PutLoan(piece[:size], loan)
		} else {
			ref, err = stage.Put(slices.Clone(piece[:size]))
			loan.Release()
		}
		if err != nil {
			return err
		}
		b.Size, b.Pieces = b.Size+size-ondisk.HeaderSize, append(b.Pieces, ref)
	}
	return nil
}

// BlobStats describe a blob.
type BlobStats struct {
	Size int    `json:"size"`
	Hash string `json:"hash"` // equal for equal contents
}

// Blobs describes each blob, by name.
func (c *Checkpoint) Blobs() (map[string]BlobStats, error) {
	stats := map[string]BlobStats{}
	return stats, c.store.lastBlobs.read(c, c.blobs, func(list []savedBlob) error {
		for _, blob := range list {
			var hashes []byte
			for _, piece := range blob.Pieces {
				hashes = append(hashes, piece.Hash[:]...)
			}
			stats[blob.Name] = BlobStats{blob.Size, ondisk.Hash(xxh3.Hash128(hashes).Bytes()).String()}
		}
		return nil
	})
}

// Blob returns a reader of a blob, or ErrNotFound. It needs no
// closing, and keeps working if the checkpoint is dropped meanwhile.
func (c *Checkpoint) Blob(name string) (io.Reader, error) {
	var r io.Reader
	err := c.store.lastBlobs.read(c, c.blobs, func(list []savedBlob) error {
		i, found := slices.BinarySearchFunc(list, name, func(b savedBlob, name string) int { return cmp.Compare(b.Name, name) })
		if !found {
			names := make([]string, len(list))
			for i, b := range list {
				names[i] = b.Name
			}
			return errs.NotFoundf("it has no blob %q; it has %s", name, errs.FirstFew(names))
		}
		r = &blobReader{savedBlob: list[i], pin: blocks.NewPin(c.store.file, c.blobs)}
		return nil
	})
	return r, err
}

type blobReader struct {
	savedBlob // with the pieces not yet read
	pin       *blocks.Pin
	block     []byte
	unread    []byte
}

func (r *blobReader) Read(p []byte) (n int, err error) {
	if len(r.unread) == 0 {
		if len(r.Pieces) == 0 {
			return 0, io.EOF
		}
		if r.block, err = r.pin.File.Read(r.block, r.Pieces[0]); err != nil {
			return 0, fmt.Errorf("blob %q: %w", r.Name, err)
		}
		if r.unread, r.Pieces = r.block[ondisk.HeaderSize:], r.Pieces[1:]; len(r.Pieces) == 0 {
			r.pin.Release()
		}
		runtime.KeepAlive(r.pin)
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
