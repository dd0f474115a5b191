//! Stands between raymesh and the API server as a load balancer does, and breaks whole connections.
//!
//! It passes TCP on and reads nothing, so raymesh speaks the same protocol as without it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::{ControlPlane, Raymesh};

#[derive(Clone, Default)]
pub struct Balancer {
    connections: Arc<Mutex<Vec<Arc<Connection>>>>,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
    is_silent: AtomicBool,
}

impl Balancer {
    /// Points the kubeconfig of the user `raymesh` at a new load balancer.
    pub fn install(plane: &ControlPlane) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        Raymesh::redirect(plane, &url);

        let server = plane.api.server.replace("https://", "");
        let balancer = Self::default();
        let shared = balancer.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                _ = shared.connect(client, &server);
            }
        });
        balancer
    }

    /// Makes every open connection swallow what it is sent, and never close. New connections work.
    pub fn fail_over(&self) {
        for connection in self.connections.lock().unwrap().iter() {
            connection.is_silent.store(true, Ordering::Relaxed);
        }
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        for connection in self.connections.lock().unwrap().drain(..) {
            connection.close();
        }
    }

    fn connect(&self, client: TcpStream, server: &str) -> io::Result<()> {
        let server = TcpStream::connect(server)?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let connection = Arc::new(Connection {
            client,
            server,
            is_silent: AtomicBool::new(false),
        });
        let (up, down) = (Arc::clone(&connection), Arc::clone(&connection));
        self.connections.lock().unwrap().push(connection);
        std::thread::spawn(move || up.forward(&up.client, &up.server));
        std::thread::spawn(move || down.forward(&down.server, &down.client));
        Ok(())
    }
}

impl Connection {
    fn forward(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if self.is_silent.load(Ordering::Relaxed) {
                continue;
            }
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if !self.is_silent.load(Ordering::Relaxed) {
            self.close();
        }
    }

    fn close(&self) {
        _ = self.client.shutdown(Shutdown::Both);
        _ = self.server.shutdown(Shutdown::Both);
    }
}
