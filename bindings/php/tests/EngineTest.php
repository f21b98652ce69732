<?php

declare(strict_types=1);

namespace Gort\Tests;

use Fiber;
use FiberError;
use Gort\{Cancelled, Channel};
use Gort\Tests\Support\{Probe, Process, TestCase};
use RuntimeException;

use function Gort\{go, run, sleep, yieldNow};

/** What the engine keeps in globals must not pass from one goroutine to another. */
final class EngineTest extends TestCase
{
    public function testOutputBuffersAreSeparateAndTheScriptsCatchesTheRest(): void
    {
        $capture = function (string $name): string {
            ob_start();
            echo "$name 1 ";
            usleep(1000);
            echo "$name 2";
            return ob_get_clean();
        };
        $this->expectOutputString('main LEFT OPEN');
        run(function () use ($capture): void {
            [$a, $b] = [go($capture, 'a'), go($capture, 'b')];
            go(function (): void {
                ob_start(fn (string $text) => strtoupper($text));
                echo 'left ';
                sleep(0.002);
                echo 'open';
            });
            yieldNow();
            echo 'main ';
            self::assertSame(['a 1 a 2', 'b 1 b 2'], [$a->join(), $b->join()]);
        });
    }

    public function testSilenceStaysWithItsGoroutine(): void
    {
        $level = error_reporting();
        run(function () use ($level): void {
            go(fn () => @sleep(0.001));
            yieldNow();
            self::assertSame([$level, $level], [error_reporting(), go(error_reporting(...))->join()]);
        });
    }

    public function testAConstructorsErrorModeStaysWithItsGoroutine(): void
    {
        self::assertPrints('warned thrown', '
            stream_wrapper_register("slow", (new class {
                public $context;
                function url_stat() { return false; }
                function stream_open() { Gort\sleep(0.001); return false; }
            })::class);
            set_error_handler(fn () => print "warned ");
            run(function () {
                go(function () { try { new SplFileObject("slow://"); } catch (RuntimeException) { echo "thrown"; } });
                yieldNow();
                hex2bin("odd");
            });');
    }

    public function testAnExceptionInFlightStaysWithItsGoroutine(): void
    {
        run(function (): void {
            $channel = new Channel();
            $unwinding = go(function () use ($channel): void {
                $probe = new Probe($channel->recv(...));
                try {
                    throw new RuntimeException('mine');
                } finally {
                    yieldNow();
                }
            });
            sleep(0.001);
            self::assertSame(1, (new Fiber(fn () => Fiber::suspend(1)))->start());
            $channel->send(null);
            self::assertNull(self::assertThrows(RuntimeException::class, $unwinding->join(...), 'mine')->getPrevious());
        });
    }

    public function testUsersFibersAndGeneratorsMayWait(): void
    {
        $numbers = function (int $base) {
            foreach ([1, 2] as $offset) {
                usleep(50_000);
                yield $base + $offset;
            }
        };
        $collect = function (int $base) use ($numbers): array {
            self::assertNull(Fiber::getCurrent());
            self::assertThrows(FiberError::class, Fiber::suspend(...));
            $fiber = new Fiber(fn () => array_map(Fiber::suspend(...), iterator_to_array($numbers($base))));
            return [$fiber->start(), yieldNow(), $fiber->resume()];
        };
        $outer = new Fiber(fn () => Fiber::suspend(run(fn () => array_map(fn ($base) => go($collect, $base), range(0, 99)))));
        self::assertLessThan(5, self::secondsFor(function () use ($outer): void {
            foreach ($outer->start() as $base => $goroutine) {
                self::assertSame([$base + 1, null, $base + 2], $goroutine->join());
            }
        }));
    }

    public function testDeepRecursionAndTheCollectorCrossSwitches(): void
    {
        $descend = function (int $depth) use (&$descend): int {
            $garbage = new Probe(fn () => $depth % 500 === 0 && usleep(100));
            $garbage->cycle = $garbage;
            if ($depth % 500 === 0) {
                gc_collect_cycles();
                yieldNow();
            }
            $below = $depth % 10 === 0 ? fn ($next) => array_map($descend, [$next])[0] : $descend;
            return $depth === 0 ? 0 : 1 + $below($depth - 1);
        };
        run(fn () => self::assertSame([5000, 5000], array_map(fn ($g) => $g->join(), [go($descend, 5000), go($descend, 5000)])));
        gc_collect_cycles();
    }

    public function testTwoGoroutinesLoadOneClassWhoseLoaderSleeps(): void
    {
        self::assertPrints('load Slow Slow ', '
            spl_autoload_register(function (string $class) {
                echo "load ";
                usleep(1000);
                Gort\sleep(0.001);
                eval("class $class {}");
            });
            run(fn () => array_map(go(...), array_fill(0, 2, fn () => print (new Slow())::class . " ")));');
    }

    public function testAnErrorHandlerThatSleepsMissesNoError(): void
    {
        self::assertPrints('handled handled ', '
            set_error_handler(function () { usleep(1000); Gort\sleep(0.001); echo "handled "; });
            run(fn () => [go(hex2bin(...), "odd"), go(hex2bin(...), "odd")]);');
    }

    public function testACancelledHookedCallThrowsBeforeItsResultIsUsed(): void
    {
        run(function (): void {
            $calls = [fn () => usleep(60_000_000), fn () => var_dump([mt_rand()], \sleep(60)), fn () => time_nanosleep(60, 0)];
            // Often enough for the JIT to compile them.
            foreach (array_merge(...array_fill(0, 50, $calls)) as $call) {
                $goroutine = go(fn () => [self::assertThrows(Cancelled::class, $call), error_reporting()][1]);
                yieldNow();
                $goroutine->cancel();
                self::assertSame(error_reporting(), $goroutine->join());
            }
        });
    }

    public function testExitInANestedGoroutineEndsTheScript(): void
    {
        self::assertPrints('own other shutdown again destructor', '
            $object = new class { function __destruct() { echo "destructor"; } };
            $mutex = new Gort\Mutex();
            register_shutdown_function(function () use ($mutex) {
                try { $mutex->lock(); } catch (Gort\Cancelled) { echo "shutdown "; }
                run(function () { usleep(100); echo "again "; });
            });
            run(function () use ($mutex) {
                go(function () use ($mutex) { $mutex->lock(); ob_start(); echo "other "; sleep(60); });
                go(fn () => (new Fiber(fn () => (new Fiber(fn () => sleep(60)))->start()))->start());
                yieldNow();
                go(fn () => go(function () { ob_start(); echo "own "; exit(3); }));
                sleep(60);
            });
            echo "not reached";', 3);
    }

    /** @dataProvider fatalErrors */
    public function testAFatalErrorEndsTheScript(string $code, string $message): void
    {
        $script = Process::ofCode('
            register_shutdown_function(fn () => print "shutdown");
            run(function () {
                go(function () { $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0); usleep(60_000_000); });
                yieldNow();
                go(function () { ' . $code . ' });
            });
            echo "not reached";', ['-dmemory_limit=32M'])->finish();
        self::assertSame(['shutdown', 255], [$script->output, $script->status], $script->errors);
        self::assertSame(1, substr_count($script->errors, $message));
    }

    /** @return iterable<string, array{string, string}> */
    public static function fatalErrors(): iterable
    {
        yield 'compiler' => ['eval("function strlen() {}");', 'Cannot redeclare'];
        yield 'memory' => ['for ($all = []; true; $all[] = str_repeat("x", 1 << 20));', 'Allowed memory size'];
        yield 'recursion' => ['$f = function () use (&$f) { $f(); }; $f();', 'Allowed memory size'];
        yield 'in a Fiber' => ['(new Fiber(fn () => eval("function strlen() {}")))->start();', 'Cannot redeclare'];
        yield 'in atOnce' => ['atOnce(fn () => eval("function strlen() {}"));', 'Cannot redeclare'];
    }

    public function testAForkedChildLeavesTheOtherGoroutinesBehind(): void
    {
        self::assertPrints('child end 5 child end 0 other end ', '
            register_shutdown_function(fn () => print "end ");
            run(function () {
                $other = go(fn () => print Gort\suspend());
                foreach ([fn () => exit(5), fn () => null] as $leave) {
                    go(function () use ($leave) {
                        if (pcntl_fork() === 0) {
                            echo run(fn () => go(fn () => "child ")->join());
                            return $leave();
                        }
                        pcntl_wait($status);
                        echo pcntl_wexitstatus($status), " ";
                    })->join();
                }
                $other->resume("other ");
            });');
    }

    public function testAChildForkedWithinAtOnceLeavesWhatThatStartedBehind(): void
    {
        self::assertPrints('child ended child ended ', '
            $fork = function () {
                $child = Gort\atOnce(function () {
                    $parent = getmypid();
                    go(fn () => getmypid() === $parent || print "ran in the child ");
                    $child = pcntl_fork();
                    $child === 0 || pcntl_wait($status);
                    return $child;
                });
                $child === 0 ? exit("child ") : print "ended ";
            };
            $fork();
            run($fork);');
    }

    public function testAForkedChildCannotStartInItsParentsGroup(): void
    {
        self::assertPrints('closed', '
            run(fn () => Gort\group(function (Gort\Group $group) {
                if (pcntl_fork() === 0) {
                    try {
                        run(fn () => $group->go(fn () => print "started"));
                    } catch (Gort\ClosedException) {
                        echo "closed";
                    }
                    exit;
                }
                pcntl_wait($status);
            }));');
    }
}
