/* Counts a process's stores to shared memory, so that it can die between any two of them. With
 * its system calls, those are all the points at which a death can leave something different behind.
 *
 * The memory is kept read-only. Each fault is counted, and then its one instruction runs with the
 * memory writable, under the processor's trap flag. */
#ifndef TEST_FAULT_STORES_H
#define TEST_FAULT_STORES_H

#include "fault_plan.h"

#include <sched.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#define MAPPINGS 256
#define TRAP_FLAG 0x100

static struct {
    _Atomic intptr_t start;
    size_t bytes;
} mappings[MAPPINGS];

/* At a death the kernel, too, writes to the mutexes that were held. So the thread that may die
 * keeps the others from protecting them again. */
static void protect_mappings(int protection)
{
    static atomic_flag busy = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&busy))
        sched_yield();
    for (int i = 0; i < MAPPINGS; i++)
        if (mappings[i].start)
            mprotect((void *)mappings[i].start, mappings[i].bytes, protection);
    if (protection & PROT_WRITE)
        plan_strikes("store", -1);
    atomic_flag_clear(&busy);
}

static void on_store_or_step(int number, siginfo_t *info, void *context)
{
#ifdef __x86_64__
    static greg_t last_instruction;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (number == SIGTRAP) {
        /* A string instruction traps after each of its rounds. */
        if (registers[REG_RIP] == last_instruction)
            return;
        registers[REG_EFL] &= ~TRAP_FLAG;
        protect_mappings(PROT_READ);
        return;
    }
    bool ours = false;
    for (int i = 0; i < MAPPINGS; i++)
        ours |= mappings[i].start &&
                (size_t)((intptr_t)info->si_addr - mappings[i].start) < mappings[i].bytes;
    if (!ours)
        abort();
    protect_mappings(PROT_READ | PROT_WRITE);
    last_instruction = registers[REG_RIP];
    registers[REG_EFL] |= TRAP_FLAG;
#else
    (void)number, (void)info, (void)context;
    abort();
#endif
}

static void watch_stores(void)
{
    if (strcmp(plan.what, "store") != 0 || !plan_in_force())
        return;
    struct sigaction action = {.sa_sigaction = on_store_or_step, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGSEGV);
    sigaddset(&action.sa_mask, SIGTRAP);
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);
    protect_mappings(PROT_READ);
}

static void note_mapping(intptr_t start, intptr_t bytes, intptr_t protection, intptr_t flags)
{
    if (start == -1 || !(protection & PROT_WRITE) || !(flags & MAP_SHARED))
        return;
    for (int i = 0; i < MAPPINGS; i++)
        if (atomic_compare_exchange_strong(&mappings[i].start, &(intptr_t){0}, start)) {
            mappings[i].bytes = (size_t)bytes;
            return;
        }
}

/* False, since unmapping does not fail. */
static bool forget_mapping(intptr_t start)
{
    for (int i = 0; i < MAPPINGS; i++)
        if (mappings[i].start == start)
            mappings[i].start = 0;
    return false;
}

#endif
