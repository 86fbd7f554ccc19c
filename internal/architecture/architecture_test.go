// Package architecture holds the tree to docs/architecture.md. It has only tests.
package architecture

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module = "x402.example/x402/"
	root   = "../.."
)

// layers lists the packages from the bottom up. Each name covers the folders below it, unless a longer name does.
// A package may import those of lower layers, and those that go by its own name.
var layers = [][]string{
	{"fault"},
	{"internal"},
	{"protocol"},
	{"wallet", "policy"},
	{"chain", "siwx", "budget", "consent"},
	{"scheme"},
	{"pay", "paywall", "internal/paytest"},
	{"mcpcall", "httpcall"},
	{"cmd/x402/internal"},
	{"cmd/x402/internal/cli"},
	{"cmd/x402"},
}

// place finds the longest name that covers a package, and its layer. The name is empty if there is none.
func place(pkg string) (name string, layer int) {
	for i, names := range layers {
		for _, candidate := range names {
			covers := pkg == candidate || strings.HasPrefix(pkg, candidate+"/")
			if covers && len(candidate) > len(name) {
				name, layer = candidate, i
			}
		}
	}
	return name, layer
}

func pointsDown(from, to string) bool {
	fromName, fromLayer := place(from)
	toName, toLayer := place(to)
	return toLayer < fromLayer || toName == fromName
}

// goCommand runs the go tool without the network, and gives the lines of its output.
func goCommand(t *testing.T, dir string, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOPROXY=off")
	out, err := cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		t.Fatalf("go %s:\n%s", strings.Join(args, " "), exit.Stderr)
	}
	must(t, err)
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dependOnSources keeps go test from using a cached result after any Go file has changed.
func dependOnSources(t *testing.T) {
	t.Helper()
	for _, dir := range goCommand(t, root, "list", "-f", "{{.Dir}}", "./...") {
		_, err := os.ReadDir(dir)
		must(t, err)
	}
}

func TestImportsPointDown(t *testing.T) {
	if pointsDown("budget", "pay") || pointsDown("paywall", "pay") || pointsDown("internal/text", "protocol") {
		t.Fatal("the layers let an import point up or across")
	}
	dependOnSources(t)
	for _, line := range goCommand(t, root, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		from := strings.TrimPrefix(paths[0], module)
		if name, _ := place(from); name == "" {
			t.Errorf("%s is in no layer", from)
		}
		for _, path := range paths[1:] {
			to, ours := strings.CutPrefix(path, module)
			if ours && !pointsDown(from, to) {
				t.Errorf("%s imports %s, which is not below it", from, to)
			}
		}
	}
}

func TestPayingLinksNoTerminalUIAndNoPostgreSQLDriver(t *testing.T) {
	dependOnSources(t)
	linked := goCommand(t, root, "list", "-deps", "./pay", "./mcpcall", "./httpcall")
	program := goCommand(t, root, "list", "-deps", "./cmd/x402")
	for _, library := range []string{"bubbletea", "lipgloss", "/huh", "/pgx", "/cobra"} {
		isLibrary := func(pkg string) bool { return strings.Contains(pkg, library) }
		if slices.ContainsFunc(linked, isLibrary) {
			t.Errorf("the library links %s", library)
		}
		if !slices.ContainsFunc(program, isLibrary) {
			t.Errorf("not even the program links %s: has its path changed?", library)
		}
	}
}

func TestExamplesCompileOutsideTheModule(t *testing.T) {
	dependOnSources(t)
	ours, err := filepath.Abs(root)
	must(t, err)
	examples, err := filepath.Glob(filepath.Join(ours, "*", "example*_test.go"))
	must(t, err)
	if len(examples) == 0 {
		t.Fatal("there are no examples")
	}

	outside := t.TempDir()
	for _, example := range examples {
		copyFile(t, example, filepath.Join(outside, filepath.Base(filepath.Dir(example))))
	}
	// With our own list of requirements, the go tool needs only the modules that building has already fetched.
	// A workspace would also read those that only other platforms use, which a new machine does not have.
	copyFile(t, filepath.Join(ours, "go.mod"), outside)
	copyFile(t, filepath.Join(ours, "go.sum"), outside)
	name := strings.TrimSuffix(module, "/")
	goCommand(t, outside, "mod", "edit", "-module=outside.example")
	goCommand(t, outside, "mod", "edit", "-require="+name+"@v0.0.0", "-replace="+name+"="+ours)
	goCommand(t, outside, "list", "-export", "-test", "./...") // compiles, and links nothing
}

// copyFile copies a file into a folder, which it makes if need be.
func copyFile(t *testing.T, file, dir string) {
	t.Helper()
	content, err := os.ReadFile(file)
	must(t, err)
	must(t, os.MkdirAll(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, filepath.Base(file)), content, 0o600))
}
