<?php

declare(strict_types=1);

namespace Gort\Tests;

use Error;
use Gort\{Channel, DeadlockException, Debug, Goroutine, Runtime};
use Gort\Tests\Support\{Process, TestCase};
use TypeError;

use function Gort\{after, go, group, run, sleep};

final class DebugTest extends TestCase
{
    /** Two withdrawals that each look at the balance, and take the money after a wait. */
    private const PLANTED_BUG = '
        Gort\Debug::explore(function () {
            $balance = 100;
            $withdraw = function (int $delay) use (&$balance) {
                Gort\sleep($delay);
                if ($balance >= 100) { Gort\sleep(60); $balance -= 100; }
            };
            group(function ($group) use ($withdraw) { $group->go($withdraw, 3600); $group->go($withdraw, 3660); });
            echo "balance $balance\n";
            $balance < 0 && throw new Exception("overdrawn");
        });';

    public function testTheDumpHasPhpFramesAndGathersThoseAlike(): void
    {
        $dump = run(function (): string {
            $channel = new Channel();
            for ($i = 0; $i < 500; $i++) {
                go(self::takeJob(...), $channel);
            }
            sleep(0.01);
            $dump = Debug::dump();
            $channel->close();
            return $dump;
        });
        $file = preg_quote(__FILE__, '/');
        self::assertMatchesRegularExpression(
            "/ waits in gort_chan_recv, for .*; 499 more alike: .*\n    at .*\n    at .*takeJob \($file:\d+\)\n"
                . "    started at $file:\d+\n/",
            $dump,
        );
        self::assertMatchesRegularExpression("/ is running\n    at Gort.Debug::dump\n    at .*closure.* \($file:\d+\)\n/", $dump);
        self::assertLessThan(1000, strlen($dump));
    }

    public function testTheDumpHasNamesAndTheCallThatStartedEach(): void
    {
        $first = __LINE__ + 3;
        $dump = run(function (): string {
            $doze = fn () => sleep(3600);
            $all[] = go($doze)->named("a \"sleeper\"\n");
            $all[] = after(3600, $doze)->named('first')->named('second');
            $all[] = array_map(go(...), [$doze])[0];
            return group(function ($group) use ($doze, $all): string {
                $all[] = $group->go($doze);
                Goroutine::current()->named('self');
                $dump = Debug::dump();
                array_map(fn ($each) => $each->cancel(), $all);
                return $dump;
            });
        });
        $start = fn (int $offset) => sprintf("    started at %s:%d\n", __FILE__, $first + $offset);
        self::assertStringContainsString(" \"a \\\"sleeper\\\"\\n\" has not started\n{$start(0)}", $dump);
        self::assertStringContainsString(" \"second\" has not started\n{$start(1)}", $dump);
        self::assertStringContainsString(' "self" is running', $dump);
        array_map(fn (int $offset) => self::assertStringContainsString($start($offset), $dump), [-2, 2, 4]);
    }

    public function testANameMustBeAStringAndMayComeAfterTheEnd(): void
    {
        $ended = run(fn () => go(fn () => null));
        self::assertSame($ended, $ended->named('late'));
        self::assertThrows(TypeError::class, fn () => $ended->named(7));
    }

    public function testASignalDumpsAndHidesNoDeadlock(): void
    {
        $script = Process::ofCode('
            Gort\Debug::dumpOnSignal(SIGQUIT);
            function doze() { echo "ready"; Gort\sleep(1); (new Gort\Channel())->recv(); }
            try { run("doze"); } catch (Gort\DeadlockException) { echo " deadlock"; }')->awaitOutput('ready');
        usleep(100_000);
        $script->signal(SIGQUIT)->finish();
        self::assertSame('ready deadlock', $script->output);
        self::assertMatchesRegularExpression('/^gort: \d goroutines?\n.*\n    at doze \(/s', $script->errors);
    }

    public function testStatisticsCountGoroutinesAndStacks(): void
    {
        $before = Debug::stats()['goroutines'];
        $stats = run(function (): array {
            go(fn () => null);
            return Debug::stats();
        });
        self::assertSame([$before + 2, 1], [$stats['goroutines'], $stats['local_queues']]);
        self::assertGreaterThan(0, $stats['stack_resident']);
    }

    public function testATraceHasArrows(): void
    {
        Debug::startTrace($path = tempnam(sys_get_temp_dir(), 'trace'));
        run(function (): void {
            go(self::takeJob(...), $channel = new Channel());
            sleep(0.01);
            $channel->send(1);
        });
        Debug::stopTrace();
        $events = json_decode(file_get_contents($path), true)['traceEvents'];
        unlink($path);
        self::assertSame(['s', 'f'], array_column(array_filter($events, fn ($e) => $e['name'] === 'gort_chan_recv'), 'ph'));
    }

    public function testOneSeedGivesOneOrderAndTimeIsVirtual(): void
    {
        $order = function (): array {
            [$start, $log] = [Runtime::now(), []];
            $note = function (int $index) use (&$log): void {
                usleep(3600_000_000);
                $log[] = $index;
            };
            array_map(fn ($goroutine) => $goroutine->join(), array_map(fn ($index) => go($note, $index), range(1, 12)));
            self::assertSame(3600.0, Runtime::now() - $start);
            return $log;
        };
        self::assertSame(Debug::simulate($order, 1), Debug::simulate($order, 1));
        self::assertNotSame(Debug::simulate($order, 1), Debug::simulate($order, 2));
    }

    public function testASimulatedGoroutineGetsAMutexThatAnotherRetakes(): void
    {
        $rounds = function (): int {
            [$mutex, $rounds, $hasHadIt] = [new \Gort\Mutex(), 0, false];
            $mutex->lock();
            $other = go(function () use ($mutex, &$hasHadIt): void {
                $mutex->lock();
                $hasHadIt = true;
                $mutex->unlock();
            });
            while (!$hasHadIt && ++$rounds < 1000) {
                \Gort\yieldNow();
                $mutex->unlock();
                $mutex->lock();
            }
            $mutex->unlock();
            $other->join();
            return $rounds;
        };
        self::assertLessThan(1000, Debug::simulate($rounds, 1));
    }

    public function testAPlantedBugIsFoundAndReplayed(): void
    {
        $found = Process::ofCode(self::PLANTED_BUG)->finish();
        self::assertSame(1, preg_match('/replay it with GORT_SEED=(\d+).*overdrawn/s', $found->errors, $match));
        $replay = Process::ofCode("putenv('GORT_SEED=$match[1]');" . self::PLANTED_BUG)->finish();
        self::assertSame(["balance -100\n", 255], [$replay->output, $replay->status]);
    }

    public function testADeadlockAndNestingAreErrors(): void
    {
        $stuck = fn () => self::takeJob(new Channel());
        self::assertThrows(DeadlockException::class, fn () => Debug::simulate($stuck, 1), 'takeJob');
        self::assertThrows(Error::class, fn () => run(fn () => Debug::simulate($stuck, 1)), 'while there are goroutines');
    }

    private static function takeJob(Channel $channel): void
    {
        foreach ($channel as $_) {
            return;
        }
    }
}
