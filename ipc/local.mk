noinst_LIBRARIES += libipc.a
IPC_LIBS = libipc.a $(UV_LIBS)
libipc_a_SOURCES = \
	ipc/allow.c \
	ipc/channel.c \
	ipc/channel.h \
	ipc/client.c \
	ipc/client.h \
	ipc/decode.c \
	ipc/encode.c \
	ipc/message.h \
	ipc/queue.h \
	ipc/session.c \
	ipc/session.h \
	ipc/socket-name.c \
	ipc/socket-name.h \
	ipc/sweeper.c \
	ipc/sweeper.h \
	ipc/transport.h \
	ipc/wire.h
