package fetch

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"x402.example/x402/fault"
)

// Check refuses a Path that could not be saved to, while that is still free. It changes nothing.
func (o *Output) Check() error {
	path := o.Path
	info, err := os.Stat(path)
	switch {
	case path == "":
		return nil
	case err == nil && info.IsDir() || os.IsPathSeparator(path[len(path)-1]):
		return fault.Usage.New("cannot write to %s: it is a folder", path)
	case err == nil && !info.Mode().IsRegular():
		return nil
	case err == nil && info.Mode().Perm()&0o200 == 0:
		return fault.Usage.New("cannot write to %s: it is read-only", path)
	case err == nil || errors.Is(err, fs.ErrNotExist):
		var draft *os.File
		if draft, _, err = createBeside(path); err == nil {
			return errors.Join(draft.Close(), os.Remove(draft.Name()))
		}
	}
	return fault.Usage.New("cannot write to %s: %w", path, errors.Unwrap(err))
}

// save writes body to path, which keeps what it had unless all of body arrives.
// It returns the file's absolute name, or none for a device or a pipe.
func save(path string, body io.Reader) (string, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(device, body)
		return "", errors.Join(err, device.Close())
	}
	draft, target, err := createBeside(path)
	if err != nil {
		return "", err
	}
	if info != nil {
		_ = draft.Chmod(info.Mode().Perm()) // some file systems have no modes
	}
	if err := fill(draft, body); err != nil {
		return "", err
	}
	if err := os.Rename(draft.Name(), target); err != nil {
		return "", fault.Local.New("the body is in %s, but: %w", draft.Name(), err)
	}
	return filepath.Abs(target)
}

func saveTemporary(body io.Reader) (string, error) {
	file, err := os.CreateTemp("", "x402-fetch-*")
	if err != nil {
		return "", err
	}
	return file.Name(), fill(file, body)
}

// createBeside makes a new file from which to rename to target: path, or what it links to.
func createBeside(path string) (draft *os.File, target string, err error) {
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	name := filepath.Join(filepath.Dir(target), ".x402-"+strings.ToLower(rand.Text()[:10])+".part")
	draft, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return draft, target, err
}

// fill writes body to a new file and closes it. On failure it removes the file.
func fill(file *os.File, body io.Reader) error {
	_, err := io.Copy(file, body)
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		os.Remove(file.Name())
	}
	return err
}
