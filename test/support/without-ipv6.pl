# Runs a command as on a kernel booted with ipv6.disable=1: a seccomp filter makes socket(AF_INET6, ...) fail with EAFNOSUPPORT.
use strict;
use POSIX 'uname';

my ($socket, $prctl) = @{ { x86_64 => [41, 157], aarch64 => [198, 167] }->{ (uname)[4] } };
my ($load, $jump_if_equal, $return) = (0x20, 0x15, 0x06);
my $filter = pack '(SCCL)*',
  $load, 0, 0, 0,    # the call's number
  $jump_if_equal, 0, 3, $socket,
  $load, 0, 0, 16,    # its first argument
  $jump_if_equal, 0, 1, 10,    # AF_INET6
  $return, 0, 0, 0x50000 | 97,    # EAFNOSUPPORT
  $return, 0, 0, 0x7fff0000;    # allow
my $program = pack 'S x6 P', length($filter) / 8, $filter;
syscall($prctl, 38, 1, 0, 0, 0) == 0 or die "PR_SET_NO_NEW_PRIVS: $!";
syscall($prctl, 22, 2, $program, 0, 0) == 0 or die "PR_SET_SECCOMP: $!";
exec @ARGV or die "$ARGV[0]: $!";
