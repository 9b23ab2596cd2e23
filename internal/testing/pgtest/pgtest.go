//go:build linux

// Package pgtest runs a real Postgres server for tests and benchmarks.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// patience is generous, as tests share their machine.
const patience = 90 * time.Second

// Logical are the settings that jetbridge needs, with room for many slots.
var Logical = []string{"wal_level=logical", "max_slot_wal_keep_size=10GB", "max_replication_slots=200", "max_wal_senders=50"}

// ErrNotInstalled says that the machine has no Postgres server.
var ErrNotInstalled = errors.New("no Postgres server is installed; install Debian's or conda-forge's postgresql")

// Program returns the path of a Postgres program. It looks beside the initdb on the PATH, and then where Debian puts them.
func Program(name string) (string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return "", ErrNotInstalled
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	return filepath.Join(filepath.Dir(initdb), name), err
}

// Server listens on loopback and trusts every connection.
type Server struct {
	// Address is its host:port.
	Address string
	// Dir belongs to the user that it runs as.
	Dir string
	// Spawn starts each process.
	Spawn func(*exec.Cmd) error

	settings  []string
	owner     *syscall.Credential
	cmd       *exec.Cmd
	exited    chan struct{}
	databases atomic.Int64
}

// New creates a server that has not started. Each setting is name=value. The caller closes it.
func New(address string, spawn func(*exec.Cmd) error, settings ...string) (s *Server, err error) {
	initdb, err := Program("initdb")
	if err != nil {
		return nil, err
	}
	s = &Server{Address: address, Spawn: spawn, settings: settings}
	if err = s.makeDir(); err == nil {
		cmd := s.Command(initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
		if err = s.launch(cmd); err == nil {
			if <-s.exited; !cmd.ProcessState.Success() {
				err = fmt.Errorf("initdb failed:\n%s", s.Log())
			}
		}
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Copy is New at a fraction of the cost, with the data of a server that has never started.
func (s *Server) Copy(address string, settings ...string) (c *Server, err error) {
	c = &Server{Address: address, Spawn: s.Spawn, settings: settings}
	if err = c.makeDir(); err == nil {
		err = c.Command("/bin/cp", "-a", filepath.Join(s.Dir, "data"), "data").Run()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (s *Server) makeDir() (err error) {
	if s.Dir, err = os.MkdirTemp("", "jetbridge-postgres-"); err != nil {
		return err
	}
	return s.dropRoot()
}

// dropRoot makes the server run as nobody, if the caller is root, because Postgres refuses to.
func (s *Server) dropRoot() error {
	if os.Getuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid) // Both are decimal on Linux.
	gid, _ := strconv.Atoi(nobody.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.Dir, uid, gid)
}

// Command returns a command that runs in Dir as the server's user, and ends with this process.
func (s *Server) Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env = s.Dir, []string{"LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Pdeathsig: syscall.SIGQUIT}
	return cmd
}

func (s *Server) launch(cmd *exec.Cmd) error {
	log, err := os.OpenFile(filepath.Join(s.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := s.Spawn(cmd); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // ProcessState has the exit code.
		close(exited)
	}()
	return nil
}

func (s *Server) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.cmd != nil
	}
}

// Start runs the server, on the same port and data each time, and waits until it takes connections.
func (s *Server) Start() error {
	postgres, err := Program("postgres")
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(s.Address)
	args := []string{"-D", "data", "-h", host, "-p", port, "-k", "", "-c", "dynamic_shared_memory_type=mmap"}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		// After a kill, the server refuses to start until the last of its old backends has gone.
		if !s.running() {
			if err := s.launch(s.Command(postgres, args...)); err != nil {
				return err
			}
		}
		if err = s.Exec("postgres"); err == nil {
			return nil
		}
	}
	return fmt.Errorf("start Postgres: %w\n%s", err, s.Log())
}

// Exec runs statements in a database as the superuser.
func (s *Server) Exec(database string, statements ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.url("postgres", database))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, sql := range statements {
		if _, err := conn.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) url(role, database string) string {
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", role, s.Address, database)
}

// NewDatabase creates a database and its owner, who is no superuser, under one name. It returns the name and the URL.
func (s *Server) NewDatabase() (name, url string, err error) {
	name = fmt.Sprint("app", s.databases.Add(1))
	err = s.Exec("postgres", "create role "+name+" login replication", "create database "+name+" owner "+name)
	return name, s.url(name, name), err
}

// Kill ends the server as kill -9 does.
func (s *Server) Kill() { s.end(syscall.SIGKILL) }

// Close stops the server and deletes its data.
func (s *Server) Close() {
	s.end(syscall.SIGQUIT)
	_ = os.RemoveAll(s.Dir) // It is a temporary directory.
}

func (s *Server) end(signal os.Signal) {
	if s.running() {
		_ = s.cmd.Process.Signal(signal) // It fails only for a process that has exited.
		<-s.exited
	}
}

// Log is the end of what the server wrote.
func (s *Server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.Dir, "log"))
	return string(log[max(0, len(log)-3000):])
}

// Stop shuts the server down in its fast mode, which waits for replication connections.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

// Crash ends the server and all its processes at once, without a checkpoint.
func (s *Server) Crash() { s.end(syscall.SIGQUIT) }

// Save copies the data of a server that has crashed, as a snapshot of its disk would.
func (s *Server) Save() error {
	if err := os.RemoveAll(filepath.Join(s.Dir, "saved")); err != nil {
		return err
	}
	return s.Command("/bin/cp", "-a", "data", "saved").Run()
}

// Restore replaces the data of a server that has crashed with what was saved. With promote,
// it then starts as a standby does that takes over: on a new timeline, and with no slots.
func (s *Server) Restore(promote bool) error {
	script := "rm -r data && mv saved data"
	if promote {
		script += ` && rm -rf data/pg_replslot/* && touch data/recovery.signal && printf "restore_command = 'false'\nhot_standby = off\n" >>data/postgresql.conf`
	}
	return s.Command("/bin/sh", "-c", script).Run()
}
