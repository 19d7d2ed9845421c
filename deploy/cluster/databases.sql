-- Run once, when PostgreSQL's volume is new. Neither user can open the other's databases.
\getenv kt_password KT_DB_PASSWORD
\getenv temporal_password TEMPORAL_DB_PASSWORD

CREATE USER kt PASSWORD :'kt_password';
CREATE USER temporal PASSWORD :'temporal_password';

CREATE DATABASE kt OWNER kt ENCODING 'UTF8' TEMPLATE template0;
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;
REVOKE ALL ON DATABASE kt, temporal, temporal_visibility FROM PUBLIC;
