package blocks

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// memory returns the bytes that this process and its share of the page cache may take.
var memory = sync.OnceValue(func() int {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0
	}
	return limitByCgroups(os.DirFS("/"), int(info.Totalram)*int(info.Unit))
})

// limitByCgroups lowers limit to that of the process's memory cgroup and of each above it, in
// version 1 or 2. A container may see its own at the top, under whatever path it is named.
func limitByCgroups(root fs.FS, limit int) int {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		mount, files := "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		group, found := strings.CutPrefix(line, "0::")
		if !found {
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
			_, group, found = strings.Cut(line, ":memory:")
		}
		for group = path.Join("/", strings.TrimSpace(group)); found; group, found = path.Dir(group), group != "/" {
			for _, file := range files {
				text, _ := fs.ReadFile(root, path.Join(mount, group, file))
				if bytes, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
					limit = min(limit, bytes)
				}
			}
		}
	}
	return limit
}
