package blocks

import (
	"slices"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/migrations"
)

// A Featured manifest body has fields that a reader must not ignore.
type Featured interface {
	// Features has each feature that the type knows, by a name of up to 255 bytes, and whether this value needs it.
	Features() map[string]bool
}

// featureMark comes before the length and the name of each feature that a manifest needs. No msgpack value starts with it.
const featureMark = 0xc1

func featuresOf(body any) map[string]bool {
	if featured, ok := body.(Featured); ok {
		return featured.Features()
	}
	return nil
}

func neededBy(body any) (names []string) {
	for name, needed := range featuresOf(body) {
		if needed {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// checkKnown lets any manifest be decoded into an empty interface, which loses no field.
func checkKnown(needed []string, body any) error {
	if _, untyped := body.(*any); untyped {
		return nil
	}
	for _, name := range needed {
		if _, known := featuresOf(body)[name]; !known {
			return errs.Errorf(errs.ErrVersion, "it needs the feature %q, which this release lacks; upgrade samplestore", name)
		}
	}
	return nil
}

func appendFeatures(dst []byte, names []string) []byte {
	for _, name := range names {
		dst = append(dst, featureMark, byte(len(name)))
		dst = append(dst, name...)
	}
	return dst
}

func cutFeatures(b []byte) (names []string, rest []byte, err error) {
	for len(b) > 0 && b[0] == featureMark {
		if len(b) < 2 || int(b[1]) > len(b)-2 {
			return nil, nil, corrupt("a manifest ends within the name of a feature")
		}
		end := 2 + int(b[1])
		names = append(names, string(b[2:end]))
		b = b[end:]
	}
	return names, b, nil
}

// VersionFor returns the lowest format version of a store that has this sealed block.
func VersionFor(block []byte) int {
	if RefOf(block).Kind == ondisk.KindManifest {
		if rest, _ := afterList(block[ondisk.HeaderSize:]); len(rest) > 0 && rest[0] == featureMark {
			return migrations.Featured
		}
	}
	return migrations.Current
}
