package ingest

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/store/ingest/internal/jsontext"
)

// scanJSON is [jsontext.Scan], with a fault as bad input.
func scanJSON(s []byte, visit jsontext.Visitor) error {
	if err := jsontext.Scan(s, visit); err != nil {
		return &InputError{Err: err}
	}
	return nil
}

func isJSON(s []byte) bool { return jsontext.Scan(s, nil) == nil }

// unquote returns the text of a JSON string that has been checked.
func unquote(quoted []byte, a *arena) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	return a.keep(jsontext.AppendUnquoted(*a, quoted))
}

// lookup returns the value at a dotted path inside a JSON value that has been
// checked, or nil. A name may itself have dots. Of equal names the last counts.
func lookup(value []byte, path string, a *arena) (found []byte) {
	index := 0
	_ = jsontext.Scan(value, func(name, member []byte) {
		if name == nil {
			name = a.keep(strconv.AppendInt(*a, int64(index), 10))
			index++
		} else {
			name = unquote(name, a)
		}
		if inner := descend(view(name), member, path, a); inner != nil {
			found = inner
		}
	})
	return found
}

// descend returns the value at path if it is the named member or lies inside it.
func descend(name string, member []byte, path string, a *arena) []byte {
	switch rest, ok := strings.CutPrefix(path, name); {
	case ok && rest == "":
		return member
	case ok && rest[0] == '.':
		return lookup(member, rest[1:], a)
	}
	return nil
}

// fieldNames lists the paths to the fields of a JSON object, shallowest first.
func fieldNames(object []byte) []string {
	const most = 200
	type field struct {
		prefix string
		value  []byte
	}
	var names []string
	for queue := []field{{"", object}}; len(queue) > 0 && len(names) < most; queue = queue[1:] {
		parent := queue[0]
		_ = scanJSON(parent.value, func(name, value []byte) {
			if name != nil && len(names) < most {
				path := parent.prefix + string(unquote(name, new(arena)))
				names, queue = append(names, path), append(queue, field{path + ".", value})
			}
		})
	}
	return names
}
