package blocks

import (
	"context"
	"slices"
)

// A Source gives checked copies of blocks, as File.Read does.
type Source interface {
	Read(buf []byte, ref Ref) ([]byte, error)
}

// Progress is told how many bytes of a job are done. It may be nil.
type Progress func(done, total int64)

// Copy puts root and all under it in the stage. It skips the blocks that the stage has.
func (s *Stage) Copy(ctx context.Context, from Source, root Ref, progress Progress) error {
	tree, err := Walk(From(from), root, nil)
	if err != nil {
		return err
	}
	refs := slices.DeleteFunc(tree.All(), func(ref Ref) bool { return s.known[ref] })
	done, total := int64(0), int64(refs.Bytes())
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
		done += int64(ref.Size)
		if progress != nil {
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
