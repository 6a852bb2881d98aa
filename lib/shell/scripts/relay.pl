# The relay, where the image has Perl. It needs no more than Debian's perl-base. relay/frames.ts describes the frames.
# It never blocks and always reads stdin, so it ends when its host does.
use strict;
use Errno qw(EADDRINUSE EAGAIN EINPROGRESS EINTR);
use Fcntl qw(F_GETFL F_SETFL O_NONBLOCK);
use Socket;

my ($most_accepted, $frame_bytes, $listening) = @ENV{qw(_SK_MOST_ACCEPTED _SK_FRAME_BYTES _SK_LISTENING)};
my $most_unsent = 4 * $frame_bytes;
my ($from_host, $to_host) = ('', '');
my (%connections, %listeners);
my ($accepted, $serial, $turn) = (0, 0, 0);

sub say_to_host { $to_host .= "$_[0] $_[1] " . ($_[2] || 0) . "\n" }
sub unblock { fcntl($_[0], F_SETFL, fcntl($_[0], F_GETFL, 0) | O_NONBLOCK) }
sub must_wait { $! == EAGAIN || $! == EINTR }

# Whether closing the socket resets it. It does unless the host says otherwise, so that a peer whose relay has died does
# not take a part for the whole.
sub reset_on_close { setsockopt($_[0], SOL_SOCKET, SO_LINGER, pack 'ii', $_[1] ? 1 : 0, 0) }

sub adopt {
  my ($connection, $socket) = @_;
  unblock($socket);
  setsockopt($socket, Socket::IPPROTO_TCP(), Socket::TCP_NODELAY(), 1);
  reset_on_close($socket, 1);
  @$connection{qw(socket fd)} = ($socket, fileno $socket);
}

sub add { $connections{$_[0]} = { id => $_[0], credit => 1, turn => 0, unwritten => [] } }

sub drop {
  my ($connection, $verb) = @_;
  say_to_host($verb, $connection->{id}) if $verb;
  delete $connections{$connection->{id}};
  close $connection->{socket} if $connection->{socket};
}

sub try_next_address {
  my ($connection) = @_;
  while (my $address = shift @{$connection->{addresses}}) {
    socket(my $socket, sockaddr_family($address), SOCK_STREAM, 0) or next;
    adopt($connection, $socket);
    return if connect($socket, $address) || $! == EINPROGRESS;
  }
  drop($connection, $connection->{socket} ? 'refused' : 'full');
}

sub finish_connecting {
  my ($connection) = @_;
  return try_next_address($connection) if unpack 'i', getsockopt($connection->{socket}, SOL_SOCKET, SO_ERROR);
  delete $connection->{addresses};
  say_to_host('opened', $connection->{id});
}

# After a failed write, what the peer had sent is still read: it may say why.
sub write_to {
  my ($connection) = @_;
  my ($unwritten, $done) = ($connection->{unwritten}, 0);
  while (@$unwritten) {
    my $count = syswrite $connection->{socket}, $unwritten->[0];
    if (defined $count) {
      if ($count < length $unwritten->[0]) { substr $unwritten->[0], 0, $count, ''; last }
    } else {
      last if must_wait();
      return drop($connection, 'reset') if $connection->{has_ended};
      $connection->{is_broken} = 1;
    }
    shift @$unwritten;
    $done++;
  }
  say_to_host('written', $connection->{id}, $done) if $done;
}

sub read_from {
  my ($connection) = @_;
  my $count = sysread $connection->{socket}, my $bytes, $frame_bytes;
  $connection->{turn} = ++$turn;
  if ($count) {
    $connection->{credit}--;
    $to_host .= "data $connection->{id} $count\n";
    $to_host .= $bytes;
  } elsif (defined $count && !$connection->{is_broken}) {
    $connection->{has_ended} = 1;
    say_to_host('end', $connection->{id});
  } elsif (defined $count || !must_wait()) {
    drop($connection, 'reset');
  }
}

# False if there was nobody, or no descriptor for them.
sub accept_from {
  my ($port) = @_;
  accept(my $socket, $listeners{$port}) or return 0;
  my $id = 'a' . ++$serial;
  adopt(add($id), $socket);
  $accepted++;
  say_to_host('accepted', $id, $port);
  return 1;
}

sub listen_on {
  my ($port) = @_;
  socket(my $socket, AF_INET, SOCK_STREAM, 0) or return 2;
  setsockopt($socket, SOL_SOCKET, SO_REUSEADDR, 1);
  bind($socket, pack_sockaddr_in($port, INADDR_LOOPBACK)) && listen($socket, 1024) or return $! == EADDRINUSE ? 0 : 2;
  unblock($socket);
  $listeners{$port} = $socket;
  return 1;
}

sub is_listening {
  my $pattern = sprintf $listening, $_[0];
  for my $path ('/proc/net/tcp', '/proc/net/tcp6') {
    open my $table, '<', $path or next;
    while (<$table>) { return 1 if /$pattern/ }
  }
  return 0;
}

sub obey {
  my ($verb, $id, $number) = @_;
  return say_to_host('answer', $id, listen_on($number)) if $verb eq 'listen';
  return say_to_host('answer', $id, is_listening($number)) if $verb eq 'probe';
  if ($verb eq 'open') {
    my $connection = add($id);
    $connection->{addresses} = [
      map { /:/ ? Socket::pack_sockaddr_in6($number, Socket::IN6ADDR_LOOPBACK()) : pack_sockaddr_in($number, inet_aton($_)) }
        $id =~ /_(.+)/ ? $1 : qw(127.0.0.1 ::1)
    ];
    return try_next_address($connection);
  }
  my $bytes = $verb eq 'data' ? substr $from_host, 0, $number, '' : '';
  $accepted-- if $verb eq 'close' && $id =~ /^a/;
  my $connection = $connections{$id} or return;
  if ($verb eq 'data') {
    write_to($connection) if push(@{$connection->{unwritten}}, $bytes) == 1;
  } elsif ($verb eq 'more') {
    $connection->{credit} += $number;
  } elsif ($verb eq 'end') {
    reset_on_close($connection->{socket}, 0);
    shutdown $connection->{socket}, 1;
  } elsif ($verb eq 'close') {
    reset_on_close($connection->{socket}, $number || scalar @{$connection->{unwritten}});
    drop($connection);
  }
}

sub read_host {
  my $count = sysread STDIN, my $bytes, 4 * $frame_bytes;
  exit unless $count || !defined $count && must_wait();
  $from_host .= $bytes;
  while ((my $end = index $from_host, "\n") >= 0) {
    my @header = split / /, substr $from_host, 0, $end;
    last if $header[0] eq 'data' && length $from_host <= $end + $header[2];
    substr $from_host, 0, $end + 1, '';
    obey(@header);
  }
}

sub write_host {
  my $count = syswrite STDOUT, $to_host;
  exit unless defined $count || must_wait();
  substr $to_host, 0, $count, '' if $count;
}

$SIG{PIPE} = 'IGNORE';
for my $pipe (\*STDIN, \*STDOUT) {
  unblock($pipe);
  # F_SETPIPE_SZ. A pipe that holds several frames saves most switches between us and the engine.
  fcntl($pipe, 1031, 4 * $frame_bytes);
}
say_to_host('ready', 'perl');

my $can_accept = 1;
while (1) {
  write_host() if length $to_host;
  my ($readable, $writable) = ('', '');
  my $has_room = length $to_host < $most_unsent;
  my @connections = values %connections;
  vec($readable, 0, 1) = 1;
  vec($writable, 1, 1) = 1 if length $to_host;
  if ($can_accept && $accepted < $most_accepted) { vec($readable, fileno $_, 1) = 1 for values %listeners }
  for (@connections) {
    vec($writable, $_->{fd}, 1) = 1 if $_->{addresses} || @{$_->{unwritten}};
    vec($readable, $_->{fd}, 1) = 1 if $has_room && $_->{credit} && !$_->{has_ended} && !$_->{addresses};
  }
  select($readable, $writable, undef, $can_accept ? undef : 0.1) >= 0 or next;

  for (grep { vec $writable, $_->{fd}, 1 } @connections) { $_->{addresses} ? finish_connecting($_) : write_to($_) }
  # Whichever has waited longest goes first.
  for (sort { $a->{turn} <=> $b->{turn} } grep { vec($readable, $_->{fd}, 1) && $connections{$_->{id}} } @connections) {
    read_from($_) if length $to_host < $most_unsent;
  }
  $can_accept = 1;
  for (grep { vec $readable, fileno $listeners{$_}, 1 } keys %listeners) {
    $can_accept = accept_from($_) if $accepted < $most_accepted;
  }
  read_host() if vec $readable, 0, 1;
}
