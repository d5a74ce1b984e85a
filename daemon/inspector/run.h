/* The inspector's process, as the connector starts it. */
#pragma once

/* Enters the sandbox, and serves the two sockets until one of them closes. */
_Noreturn void run_inspector(void);
