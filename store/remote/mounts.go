package remote

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samplestore/samplestore/internal/errs"
)

// Linux's tables of what should be mounted, and of what is. Tests replace them.
var plannedMounts, presentMounts = "/etc/fstab", "/proc/self/mounts"

// checkMounted refuses a folder at or below a mount point that has nothing mounted.
// It accepts any where the system has no such tables.
func checkMounted(dir string) error {
	planned, err := readMountPoints(plannedMounts)
	if err != nil {
		return nil
	}
	const separator = string(filepath.Separator)
	dir = realPath(dir) + separator
	for _, point := range planned {
		// Only a point on the way is looked at, since a dead server's would never answer.
		if !strings.HasPrefix(dir, point+separator) {
			continue
		}
		present, err := readMountPoints(presentMounts)
		if err == nil && !slices.Contains(present, point) {
			return errs.Invalidf("%s is not mounted, though %s lists it; mount it, or take it off that list", point, plannedMounts)
		}
	}
	return nil
}

// realPath returns the absolute path with no links, or as near to that as can be found.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// readMountPoints returns the second field of each entry.
func readMountPoints(table string) (points []string, err error) {
	text, err := os.ReadFile(table)
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) > 1 && !strings.HasPrefix(fields[0], "#") {
			points = append(points, filepath.Clean(mountEscapes.Replace(fields[1])))
		}
	}
	return points, err
}
