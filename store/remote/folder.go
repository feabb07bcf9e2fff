package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
)

// A folder is a backend on a file system that has hard links.
type folder string

func folderAt(fileURL string) (folder, error) {
	u, err := url.Parse(fileURL)
	if err != nil || u.Host != "" && u.Host != "localhost" || u.User != nil || u.Path == "" || strings.ContainsAny(fileURL, "?#") {
		return "", errs.Invalidf("a file URL is file:///PATH; a plain path works too")
	}
	if runtime.GOOS == "windows" {
		return folder(strings.TrimPrefix(u.Path, "/")), nil // /C:/runs
	}
	return folder(u.Path), nil
}

// withDescriptor repeats a call while the process has no descriptor for it. The transfer's other requests may soon free one.
func withDescriptor[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		result, err := call()
		if !blocks.OutOfDescriptors(err) || ctx.Err() != nil || time.Since(start) > longPatience {
			return result, err
		}
	}
}

func syncDir(ctx context.Context, dir string) error {
	_, err := withDescriptor(ctx, func() (any, error) { return nil, blocks.SyncDir(dir) })
	return err
}

func (f folder) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

// create links a finished file into place. The temporary name extends
// the real one, so that what a killed writer leaves is pruned by the same rules.
func (f folder) create(ctx context.Context, name string, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	target := f.path(name)
	if err := f.check(); err != nil {
		return err
	}
	for _, dir := range []string{f.path(""), filepath.Dir(target)} {
		if err := makeDir(ctx, dir); err != nil {
			return err
		}
	}
	file, err := withDescriptor(ctx, func() (*os.File, error) {
		return os.OpenFile(target+"."+randomID()+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	})
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // a leftover is pruned
	_, err = file.Write(data)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Link(file.Name(), target); err != nil {
		return err
	}
	return syncDir(ctx, filepath.Dir(target))
}

// makeDir durably makes a folder, unless it is there. It never makes the parent, which may be a missing mount.
func makeDir(ctx context.Context, dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(ctx, filepath.Dir(dir))
}

// check refuses a place that is neither a folder nor a free name in one, or that only stands in for a missing mount.
func (f folder) check() error {
	if _, err := os.Stat(f.path(statesFolder)); err == nil {
		return nil
	}
	dir := f.path("")
	info, err := os.Stat(dir)
	switch {
	case err == nil && !info.IsDir():
		return errs.Invalidf("it is a file, and a remote is a folder or an s3:// URL")
	case err == nil:
		return checkMounted(dir)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if target, err := os.Readlink(dir); err == nil {
		return errs.Invalidf("it is a link to %s, which does not exist; mount it, or create it", target)
	}
	parent := filepath.Dir(dir)
	if _, err := os.Stat(parent); err != nil {
		return errs.Invalidf("the folder %s does not exist; mount it, or create it", parent)
	}
	return checkMounted(parent)
}

func (f folder) read(ctx context.Context, name string, offset int, dst []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	file, err := withDescriptor(ctx, func() (*os.File, error) { return os.Open(f.path(name)) })
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.ReadAt(dst, int64(offset))
	if errors.Is(err, io.EOF) {
		return errCutShort
	}
	return err
}

func (f folder) list(ctx context.Context, prefix string) (map[string]int, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	dir, start := path.Split(prefix)
	entries, err := withDescriptor(ctx, func() ([]fs.DirEntry, error) { return os.ReadDir(f.path(dir)) })
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	sizes := map[string]int{}
	for _, entry := range entries {
		if entry.IsDir() || !strings.HasPrefix(entry.Name(), start) {
			continue
		}
		// One that vanished is still listed, so that its reader knows to look again.
		sizes[dir+entry.Name()] = 0
		if info, err := entry.Info(); err == nil {
			sizes[dir+entry.Name()] = int(info.Size())
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return sizes, ctx.Err()
}

func (f folder) remove(ctx context.Context, name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) && err != nil {
		return err
	}
	return ctx.Err()
}
