package ingest

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/samplestore/samplestore/store"
)

// A classFile is a file somewhere inside a class folder.
type classFile struct {
	key  string // its path from the root, with slashes
	size int64
}

// A folderWalk lists the files of class folders, in the order of their names.
type folderWalk struct {
	root    string
	files   []classFile
	outside []string // files that are in no class folder
}

// readFolder makes a record of each file, labelled by the folder under root that it is in.
func (r *reader) readFolder(root string) error {
	r.format = Folder
	if r.opts.Format != "" && r.opts.Format != Folder {
		return invalidf("this is a folder; name the %s files in it", r.opts.Format)
	}
	if err := r.opts.checkFormat(Folder); err != nil {
		return err
	}
	files, err := r.listFolder(root)
	if err != nil {
		return err
	}
	if err := r.begin(store.Schema{Format: layoutBytes}); err != nil {
		return err
	}
	rec := &record{}
	for len(files) > 0 {
		contents, err := readSome(root, files)
		if err := cmp.Or(err, r.ctx.Err()); err != nil {
			return err
		}
		for i, data := range contents {
			class, _, _ := strings.Cut(files[i].key, "/")
			rec.Sequence, rec.at = store.Sequence{Key: files[i].key, Data: data, Label: class}, rec.at+1
			r.advance(int64(len(data)))
			if err := r.add(rec); err != nil {
				return err
			}
		}
		files = files[len(contents):]
	}
	return nil
}

// readSome reads the first of the files, several at once, since each may wait for the disk.
func readSome(root string, files []classFile) ([][]byte, error) {
	const mostFiles, mostBytes, readers = 1024, 16 << 20, 8
	n := 1
	for size := files[0].size; n < min(len(files), mostFiles) && size+files[n].size <= mostBytes; n++ {
		size += files[n].size
	}
	contents := make([][]byte, n)
	var group errgroup.Group
	for first := range min(n, readers) {
		group.Go(func() (err error) {
			for i := first; i < n && err == nil; i += readers {
				name := filepath.Join(root, files[i].key)
				if files[i].size > store.MaxDataSize {
					return inFile(tooLarge(store.MaxDataSize), name)
				}
				contents[i], err = os.ReadFile(name)
			}
			return pathError(err)
		})
	}
	return contents, group.Wait()
}

func (r *reader) listFolder(root string) ([]classFile, error) {
	w := folderWalk{root: root}
	if err := w.walk(r.ctx, "", nil); err != nil {
		return nil, pathError(err)
	}
	if len(w.files) == 0 && len(w.outside) > 0 {
		return nil, invalidf("the folder has no class folders with files in them; to import the files themselves, name them, as in %s",
			filepath.Join(root, "*"+path.Ext(w.outside[0])))
	}
	if len(w.outside) > 0 {
		r.notef("left out what is in no class folder: %s", list(w.outside))
	}
	r.total = r.done.Load()
	for _, file := range w.files {
		r.total += file.size
	}
	return w.files, nil
}

// walk follows links, as a dataset is often a tree of them, but not in a circle.
func (w *folderWalk) walk(ctx context.Context, dir string, parents []fs.FileInfo) error {
	entries, err := os.ReadDir(filepath.Join(w.root, dir))
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	for _, entry := range entries {
		if isLitter(entry.Name()) {
			continue
		}
		key := path.Join(dir, entry.Name())
		info, err := os.Stat(filepath.Join(w.root, key))
		switch {
		case err != nil:
			return err
		case info.IsDir() && slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
			return invalidf("%s links to a folder that it is in", quote(key))
		case info.IsDir():
			if err := w.walk(ctx, key, append(parents, info)); err != nil {
				return err
			}
		case dir == "":
			w.outside = append(w.outside, key)
		case !info.Mode().IsRegular():
			return invalidf("%s is not a regular file", quote(key))
		default:
			w.files = append(w.files, classFile{key, info.Size()})
		}
	}
	return nil
}

// isLitter reports whether a name is hidden, or one that desktops leave in folders.
func isLitter(name string) bool {
	return name[0] == '.' || slices.Contains([]string{"thumbs.db", "desktop.ini", "__macosx"}, strings.ToLower(name))
}
