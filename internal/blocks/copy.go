package blocks

import (
	"context"

	"github.com/samplestore/samplestore/internal/ondisk"
)

// A Source gives checked copies of blocks, as File.Read does.
type Source interface {
	Read(buf []byte, ref Ref) ([]byte, error)
}

// Progress is told how many bytes of a job are done. It may be nil.
type Progress func(done, total int64)

// Walk visits each block under root once, children first. It skips the blocks in seen, and adds the rest.
func Walk(from Source, root Ref, seen map[Ref]bool, visit func(Ref) error) error {
	if root.IsZero() || seen[root] {
		return nil
	}
	seen[root] = true
	if root.Kind == ondisk.KindManifest {
		block, err := from.Read(nil, root)
		if err != nil {
			return err
		}
		children, err := DecodeManifest(block[ondisk.HeaderSize:], nil)
		if err != nil {
			return err
		}
		for _, child := range children {
			if err := Walk(from, child, seen, visit); err != nil {
				return err
			}
		}
	}
	return visit(root)
}

// Copy puts root and all under it in the stage, children first. It skips the blocks that the stage has.
func (s *Stage) Copy(ctx context.Context, from Source, root Ref, progress Progress) error {
	var refs []Ref
	var done, total int64
	err := Walk(from, root, map[Ref]bool{}, func(ref Ref) error {
		if !s.known[ref] {
			refs, total = append(refs, ref), total+int64(ref.Size)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	for _, ref := range refs {
		if err := ctx.Err(); err != nil {
			return err
		}
		loan := Buffer(int(ref.Size))
		block, err := from.Read(loan.Data(), ref)
		if err != nil {
			loan.Release()
			return err
		}
		if _, err := s.PutLoan(block, loan); err != nil {
			return err
		}
		if done += int64(ref.Size); progress != nil {
			progress(done, total)
		}
	}
	return nil
}

// CopyRoot makes root the file's root, with a copy of all under it.
func (f *File) CopyRoot(ctx context.Context, from Source, root Ref, progress Progress) error {
	stage := f.Stage()
	defer stage.Release()
	if err := stage.Copy(ctx, from, root, progress); err != nil {
		return err
	}
	return stage.Commit(root)
}
