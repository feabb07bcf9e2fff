package blocks

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/migrations"
)

const rootKey = "root"

// A survey is what one commit holds: the root, and the address of every block.
type survey struct {
	txid      uint64
	version   int
	root      Ref
	nextID    uint64
	addresses []address // by ascending id within each kind
}

func encodeRoot(root Ref, nextID uint64) []byte {
	return codec.Wrap(codec.KindRoot, le.AppendUint64(appendRef(nil, root), nextID))
}

// surveyFile walks the newest commit of a file that nobody is writing. It reads no block.
// With whole, it also accounts for every page, as is needed before bbolt may write.
func surveyFile(file *os.File, whole bool) (*survey, error) {
	m, err := readMeta(file)
	if err != nil {
		return nil, err
	}
	w := newWalker(file, m)
	top := map[string][]byte{}
	err = w.bucket(le.AppendUint64(le.AppendUint64(nil, m.root), 0), func(name, header []byte, isBucket bool) error {
		if !isBucket {
			return corrupt("top-level entry %q is not a bucket", name)
		}
		top[string(name)] = header
		return nil
	})
	if err != nil {
		return nil, err
	}
	s := &survey{txid: m.txid}
	if err := s.readMetaBucket(w, top[migrations.MetaBucket]); err != nil {
		return nil, err
	}
	for kind, name := range buckets {
		if err := s.readBlockBucket(w, kind, top[name], whole); err != nil {
			return nil, fmt.Errorf("bucket %s: %w", name, err)
		}
	}
	if whole {
		err = w.freelist()
	}
	return s, err
}

func (s *survey) readMetaBucket(w *walker, header []byte) error {
	values := map[string][]byte{}
	if header != nil {
		err := w.bucket(header, func(key, value []byte, isBucket bool) error {
			if !isBucket {
				values[string(key)] = value
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	format, ok := values[migrations.FormatKey]
	if !ok {
		return notStore("it is a bbolt file of another program")
	}
	var err error
	if s.version, err = migrations.Version(format); err != nil {
		return err
	}
	root, err := codec.Open(codec.KindRoot, values[rootKey])
	if err != nil {
		return fmt.Errorf("root pointer: %w", err)
	}
	if len(root) != refSize+8 {
		return corrupt("root pointer of %d bytes", len(root))
	}
	s.root, s.nextID = parseRef(root), le.Uint64(root[refSize:])
	return nil
}

func (s *survey) readBlockBucket(w *walker, kind codec.Kind, header []byte, whole bool) error {
	return w.bucket(header, func(key, value []byte, isBucket bool) error {
		if len(key) != keySize || len(value) != bucketSize || !isBucket {
			return corrupt("entry %x is not a block", key)
		}
		a := address{parseRef(key[idSize:]), binary.BigEndian.Uint64(key), le.Uint64(value)}
		if a.ref.Kind != kind || a.ref.Size < codec.HeaderSize || a.id >= s.nextID || !w.inRange(a.page, a.pages()) {
			return corrupt("entry %x is out of range", key)
		}
		s.addresses = append(s.addresses, a)
		if whole {
			return w.claim(a.page, a.pages())
		}
		return nil
	})
}
